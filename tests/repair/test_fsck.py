"""zia fsck as a command: what is no fault, its limits, and being interrupted."""

import itertools
import os
import pty
import shutil
import signal

import pytest

from rig import processes
from tests.reference.store import PAGE
from tests.repair.helpers import (
    LONG_NAME,
    batch_of,
    block_range,
    data,
    describe,
    flip,
    keyfile,
    overwrite,
    respell,
)


def test_strays_and_conflict_copies_are_notes(scene):
    scene.populate()
    os.mkfifo(scene.top / "pipe")
    scene.mount.unmount()
    assert "notes: 0," in scene.assert_sound()
    file = scene.stored("dir/file")
    shutil.copy(file, f"{file}.sync-conflict-20270102")
    shutil.copy(file, file.with_name(f".syncthing.{file.name}.tmp"))
    (scene.store / ".stfolder").mkdir()
    (file.parent / "a stray with a rather long name.txt").write_text("stray" * 20)
    before = describe(scene.store)
    report = scene.repair()
    assert "notes: 4," in report
    assert "note: /dir/file.sync-conflict-20270102: a conflict copy" in report
    assert describe(scene.store) == before


def test_a_directory_with_two_keys_that_lost_one(scene):
    for name in ("one", "two"):
        (scene.top / name).mkdir()
        (scene.top / name / "same").write_text(name)
    scene.mount.unmount()
    one, two = scene.stored("one"), scene.stored("two")
    lost = one / keyfile(two).name
    for path in two.iterdir():
        path.rename(one / path.name)
    assert "a conflict copy" in scene.assert_sound()
    lost.unlink()
    assert scene.faults() == {scene.fault("one", lost)}
    scene.repair()
    scene.mount.mount()
    assert sorted(path.read_text() for path in (scene.top / "one").iterdir()) == ["one", "two"]


def test_torn_ends_are_notes_and_are_stored(scene):
    names = ("whole", "short", "gap", "nothing")
    for name in names:
        (scene.top / name).write_bytes(data(name))
    stored = {name: scene.stored(name) for name in names}
    processes.kill(scene.mount.pids[0])
    scene.mount.close()
    os.truncate(stored["short"], 2 * PAGE)
    overwrite(stored["gap"], 3 * PAGE, bytes(PAGE))
    overwrite(stored["nothing"], 0, bytes(PAGE))
    assert "notes: 3," in scene.assert_sound()
    scene.repair()
    assert "notes: 0," in scene.assert_sound()
    sizes = {"whole": None, "short": block_range(2)[0], "gap": block_range(3)[0], "nothing": 0}
    for name, size in sizes.items():
        assert scene.reader.read(stored[name]) == data(name)[:size]
    # The crash no longer excuses anything.
    os.truncate(stored["whole"], 2 * PAGE)
    assert scene.faults() == {("whole", stored["whole"].name)}


def test_a_mounted_store_is_checked_but_not_repaired(scene):
    scene.populate()
    assert "notes: 0," in scene.assert_sound()
    keyfile(scene.stored("dir")).unlink()
    before = describe(scene.store)
    result = scene.fsck("--repair")
    assert result.returncode == 1 and "mounted" in result.stderr
    assert describe(scene.store) == before


def test_bad_arguments_and_an_absent_token(scene, token):
    zia = scene.laptop.zia
    for arguments in ((), (scene.store, "--mend"), (scene.store, scene.store)):
        assert zia("fsck", *arguments, check=False).returncode == 2
    for path in (scene.laptop.home, scene.laptop.home / "nowhere"):
        result = zia("fsck", path, check=False)
        assert result.returncode == 1 and "check the path" in result.stderr
    token.run("keyd", "lock")
    assert scene.fsck().returncode == 3


def test_a_check_ends_when_its_owner_leaves(scene):
    scene.mount.unmount()
    for number in range(1000):
        (scene.store / f".{number:0200}").touch()
    # Its notes fill the pipe, so it is still running, and not looking, when the lock comes.
    check = scene.laptop.spawn("zia", "fsck", scene.store)
    assert check.stdout.readline().startswith("note:")
    scene.laptop.zia("lock")
    assert check.wait(5) == 3


def test_names_stay_text_and_progress_is_for_terminals(scene):
    name = "evil\x1b[2J\nfault"
    (scene.top / name).write_text("text")
    scene.mount.unmount()
    flip(scene.stored(name), 100)
    result = scene.fsck()
    assert "fault: /evil\\x1b[2J\\x0afault: " in result.stdout
    assert "\x1b" not in result.stdout + result.stderr
    ours, theirs = pty.openpty()
    scene.laptop.zia("fsck", scene.store, check=False, stderr=theirs)
    os.close(theirs)
    assert b"\rchecked " in os.read(ours, 4096)
    os.close(ours)


def test_depth_needs_no_descriptors(scene):
    depth = 200
    fd = os.open(scene.top, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("d", dir_fd=fd)
        fd, above = os.open("d", os.O_RDONLY, dir_fd=fd), fd
        os.close(above)
    os.symlink("target", "link", dir_fd=fd)
    os.close(fd)
    scene.mount.unmount()
    plain = "d/" * depth + "link"
    stored = scene.laptop.zia("path", scene.store, plain).stdout.strip()
    assert len(stored) > 4096 and stored.count("/") == depth
    scene.laptop.run("find", scene.store, "-type", "l", "-execdir", "ln", "-sfn", "x", "{}", ";")
    scene.laptop.prefix = ["prlimit", "--nofile=20"]
    report = scene.fsck("--repair")
    assert report.returncode == 0
    assert f"fault: /{plain}: " in report.stdout and f"stored: {stored}\n" in report.stdout
    scene.assert_sound()


@pytest.mark.ordinary_user
def test_the_owners_modes_stop_nothing(scene):
    script = 'cd "$0"; mkdir -p shut/fixed; seq 5000 >shut/fixed/file'
    scene.laptop.run("sh", "-ec", script, scene.top)
    names = ("shut/fixed/file", "shut/fixed", "shut")
    stored = [scene.stored(name) for name in names]
    lost = keyfile(stored[1])
    scene.mount.unmount()
    flip(stored[0], PAGE)
    lost.unlink()
    modes = (0o200, 0o555, 0)
    for path, mode in zip(stored, modes, strict=True):
        os.utime(path, (1, 1))
        path.chmod(mode)
    result = scene.fsck("--repair")
    assert result.returncode == 0 and "faults: 2, repaired: 2" in result.stdout
    scene.assert_sound()
    for path, mode in reversed(list(zip(stored, modes, strict=True))):
        assert (path.stat().st_mode & 0o777, path.stat().st_mtime) == (mode, 1)
        path.chmod(0o700)


def test_without_room_for_the_copy_a_file_is_left_alone(scene):
    (scene.top / "file").write_bytes(data(0))
    scene.mount.unmount()
    stored = scene.stored("file")
    flip(stored, PAGE)
    damaged = stored.read_bytes()
    scene.laptop.prefix = ["env", "--ignore-signal=XFSZ", "prlimit", f"--fsize={3 * PAGE}"]
    result = scene.fsck("--repair")
    assert result.returncode == 1 and "not repaired" in result.stdout
    assert stored.read_bytes() == damaged
    scene.laptop.prefix = []
    scene.repair()


@pytest.mark.parametrize("call", ["pwrite64", "renameat", "ftruncate", "fsync"])
def test_a_repair_can_be_killed_at_any_step(scene, call):
    scene.populate()
    scene.mount.unmount()
    directory, file, other = map(scene.stored, ("dir", "dir/file", "dir/other"))
    long, sub = scene.stored(f"dir/{LONG_NAME}"), scene.stored("dir/sub")
    flip(file, PAGE)
    flip(file, 5 * PAGE)
    flip(long, 20)
    os.truncate(other, 3 * PAGE)
    other.rename(other.with_name(respell(other.name)))
    flip(batch_of(scene.store, directory), 108 * 100)
    keyfile(directory).unlink()
    keyfile(sub).chmod(0o600)
    flip(keyfile(sub), 100)
    (scene.store / "zia.store").write_bytes(b"damaged")
    remains = scene.remains()
    damaged = scene.laptop.home / "damaged"
    scene.laptop.run("cp", "-a", scene.store, damaged)

    def contents():
        entries = scene.reader.list(scene.stored("dir")).items()
        files = {name: path for name, path in entries if not path.is_symlink() and path.is_file()}
        return {name: scene.reader.read(path) for name, path in files.items()}

    scene.repair()
    expected = contents()
    # LeakSanitizer cannot trace a process that strace has.
    no_leak_check = scene.laptop.env | {"LSAN_OPTIONS": "detect_leaks=0"}
    for step in itertools.count(1):
        shutil.rmtree(scene.store)
        scene.laptop.run("cp", "-a", damaged, scene.store)
        strace = ("strace", "-e", f"trace={call}", "-e", f"inject={call}:signal=KILL:when={step}")
        repair = ("zia", "fsck", scene.store, "--repair")
        first = scene.laptop.run(*strace, *repair, check=False, env=no_leak_check)
        if first.returncode != -signal.SIGKILL:
            break
        scene.repair()
        assert contents() == expected
        assert remains <= scene.remains()
    assert step > 3 and first.returncode == 0
