"""A full disk, a stuck lower file system or a killed server leaves nothing open."""

import errno
import os

import pytest

from rig import kernel, processes, wait_until
from rig.device import Daemon
from tests.departure.caller import Caller
from tests.departure.deadlines import GATE_S, LOCKED_S

MIB = 1 << 20
MAP = "fd = os.open('file', os.O_RDWR); m = mmap.mmap(fd, 0)"

pytestmark = pytest.mark.concurrent


def assert_keys_go_in_time(token, mount):
    assert mount.status()["keys"] > 0
    token.freeze()
    wait_until(lambda: mount.status()["keys"] == 0, "the keys to go", GATE_S + LOCKED_S)
    assert mount.state in ("securing", "locked")


def fill(path):
    with open(path, "wb", buffering=0) as file:
        for size in (MIB, 1024):
            with pytest.raises(OSError) as caught:
                while True:
                    file.write(bytes(size))
            assert caught.value.errno == errno.ENOSPC
            os.fsync(file.fileno())


def test_full_disk(laptop, token):
    disk = laptop.directory("disk")
    laptop.run("mkfs.ext4", "-q", "-m0", "-b4096", "disk.img", "24M")
    laptop.run("mount", "-o", "loop", "disk.img", disk)
    mount = laptop.mount(laptop.init(disk / "store"))
    with open(mount.path / "file", "wb") as file:
        file.truncate(MIB)
    caller = Caller(mount, MAP)
    fill(disk / "filler")
    caller.call("m[:] = b'unsaved!' * (len(m) // 8)")

    assert_keys_go_in_time(token, mount)
    mount.wait_for("locked", timeout=LOCKED_S)
    caller.start_waiting("m[:].count(b'unsaved!')")
    (disk / "filler").unlink()
    laptop.run("sync", "--file-system", disk)
    token.thaw()
    assert caller.result() == MIB // 8
    caller.process.communicate()
    mount.remount()
    assert (mount.path / "file").read_bytes() == b"unsaved!" * (MIB // 8)


def test_stuck_lower_file_system(laptop, token):
    lower = laptop.directory("lower")
    bindfs = Daemon(laptop, "bindfs", "-f", "-o", "direct_io", laptop.directory("disk"), lower)
    wait_until(lambda: kernel.mount_at(lower), "bindfs")
    mount = laptop.mount(laptop.init(lower / "store"))
    data = os.urandom(MIB)
    for name in ("file", "cold"):
        (mount.path / name).write_bytes(data)
    mount.remount()
    writer, reader = Caller(mount, MAP + "; m[:5] = b'dirty'"), Caller(mount)
    bindfs.freeze()
    reader.start("Path('cold').read_bytes()")
    reader.assert_waiting()

    assert_keys_go_in_time(token, mount)
    bindfs.thaw()
    mount.wait_for("locked")
    reader.assert_waiting()
    token.thaw()
    assert reader.result() == data
    for caller in (writer, reader):
        caller.process.communicate()
    mount.remount()
    assert (mount.path / "file").read_bytes() == b"dirty" + data[5:]


@pytest.mark.parametrize("state", ["unlocked", "locked"])
def test_killed_server(laptop, mount, data, state):
    read = "os.pread(fd, 100, 0)"
    caller = Caller(mount, "fd = os.open('file', os.O_RDONLY)")
    assert caller.call(read) == data[:100]
    if state == "locked":
        laptop.zia("lock")
        caller.start_waiting(read)
    processes.kill(mount.status()["pid"])
    mount.wait_for_exit()
    if state == "unlocked":
        caller.start(read)
    assert caller.result() in ("ENOTCONN", "ECONNABORTED", "EIO")
    # The dead mount stays, or programs would write plaintext into the directory below it.
    with pytest.raises(OSError, match="not connected"):
        (mount.path / "new").write_text("plain")

    laptop.zia("unlock")
    mount.mount()
    assert (mount.path / "file").read_bytes() == data
