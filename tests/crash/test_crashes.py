"""kill -9 and power cuts, at random moments of a writer's work."""

import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from rig import processes, wait_until
from tests.complete.calls import outcome
from tests.crash import writer
from tests.crash.disk import Disk

CRASHES = int(os.environ.get("ZIA_CRASHES", 4))

pytestmark = pytest.mark.timeout(60 + 5 * CRASHES)


def start_writer(laptop, mount, seed):
    """Returns at a random moment, with a function that ends the writer and gives its promises."""

    def finish():
        process.kill()
        rest = process.stdout.readlines()
        process.wait()
        return {path: int(size) for path, size in map(str.split, lines + rest)}

    choose = random.Random(seed)
    process = laptop.spawn(sys.executable, writer.__file__, str(seed), cwd=mount.path)
    lines = [process.stdout.readline() for _ in range(choose.randrange(2, 40))]
    time.sleep(choose.uniform(0, 0.01))
    assert process.poll() is None, process.stderr.read()
    return finish


def assert_recovered(mount, promises):
    for name, size in promises.items():
        assert (mount.path / name).read_bytes()[:size] == writer.DATA[:size], name
    for path in filter(Path.is_file, mount.path.rglob("*")):
        found = path.read_bytes()
        assert all(byte in (0, due) for byte, due in zip(found, writer.DATA, strict=False)), path
        with open(path, "ab") as file:
            file.write(b"more")
            file.flush()
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert path.read_bytes() == found + b"more", path
    for path in mount.path.iterdir():
        if path.is_dir():
            (path / "new").write_text("text")
            shutil.rmtree(path)
        else:
            path.unlink()


def test_killing_the_server(laptop, mount):
    for seed in range(CRASHES):
        finish = start_writer(laptop, mount, seed)
        processes.kill(mount.pids[0])
        promises = finish()
        mount.wait_for_exit()
        mount.mount()
        assert_recovered(mount, promises)


def freeze(pid):
    processes.kill(pid, signal.SIGSTOP)
    threads = [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    wait_until(lambda: all(processes.state(each) in "TX" for each in threads), "a stop")


def test_power_cuts(laptop):
    disk = Disk(laptop, "disk")
    mount = laptop.mount(laptop.init(disk.store))
    for seed in range(CRASHES):
        finish = start_writer(laptop, mount, seed)
        freeze(mount.pids[0])
        survivor = disk.after_a_power_cut(f"cut{seed}")
        processes.kill(mount.pids[0])
        promises = finish()
        mount.close()
        disk.discard()
        disk, mount = survivor, laptop.mount(survivor.store)
        assert_recovered(mount, promises)
        # Otherwise the next cut could bring back what was just removed.
        writer.sync(mount.path)


def test_control_a_power_cut_loses_what_was_not_synced(laptop):
    disk = Disk(laptop, "disk")
    mount = laptop.mount(laptop.init(disk.store))

    def is_lost(name):
        (mount.path / name).write_bytes(writer.DATA)
        after = laptop.mount(disk.after_a_power_cut(name).store)
        return outcome((after.path / name).read_bytes) != writer.DATA

    # Any program on the machine may call sync() in between.
    assert any(is_lost(f"attempt{number}") for number in range(10))
