"""While locked, nothing comes from the kernel's caches. Unlocked, the same call is the control."""

import os

import pytest

from tests.departure.caller import Caller

OPEN = "fd = os.open('dir/file', os.O_RDWR)"
OPEN_DIRECTORY = "fd = os.open('dir', os.O_RDONLY)"
CALLS = {
    "read by name": ("pass", "Path('dir/file').read_bytes()"),
    "read a descriptor": (OPEN, "os.pread(fd, 9000, 0)"),
    "read the tail": (OPEN, "os.pread(fd, 10, 11_990)"),
    "read an unlinked file": (OPEN + "; os.unlink('dir/file')", "os.pread(fd, 9000, 0)"),
    "sendfile": (OPEN + "; r, w = os.pipe()", "os.read(r, os.sendfile(w, fd, 0, 9000))"),
    "shared mapping": (OPEN + "; m = mmap.mmap(fd, 0)", "m[:]"),
    "private mapping": (OPEN + "; m = mmap.mmap(fd, 0, mmap.MAP_PRIVATE)", "m[:]"),
    "dirty mapping": (OPEN + "; m = mmap.mmap(fd, 0); m[:3] = b'new'", "m[:100]"),
    "mapping locked in memory": (
        OPEN + "; m = mmap.mmap(fd, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE | 0x2000)",
        "m[:]",
    ),
    "new mapping": (OPEN, "mmap.mmap(fd, 0)[:]"),
    "stat": ("pass", "os.stat('dir/file').st_size"),
    "stat at the top": ("pass", "os.lstat('link').st_size"),
    "fstat": (OPEN, "os.fstat(fd).st_size"),
    "fstat of an empty file": ("fd = os.open('dir/empty', os.O_RDONLY)", "os.fstat(fd).st_mtime"),
    "fstat of a directory": (OPEN_DIRECTORY, "os.fstat(fd).st_mtime"),
    "fstat of a path": ("fd = os.open('dir/empty', os.O_PATH)", "os.fstat(fd).st_mtime"),
    "access": ("pass", "os.access('dir/file', os.F_OK)"),
    "missing name": ("pass", "os.stat('dir/missing')"),
    "missing name at the top": ("pass", "os.stat('missing')"),
    "name at the top": ("pass", "os.close(os.open('dir', os.O_PATH))"),
    "listing": ("pass", "os.listdir('dir')"),
    "listing of the top": ("pass", "os.listdir('.')"),
    "listing by descriptor": (
        OPEN_DIRECTORY + "; os.listdir(fd); buffer = ctypes.create_string_buffer(4096)",
        "os.lseek(fd, 0, 0); ctypes.CDLL(None).getdents64(fd, buffer, 4096) > 0",
    ),
    "name below a descriptor": (OPEN_DIRECTORY, "os.stat('empty', dir_fd=fd).st_mtime"),
    "link target": ("pass", "os.readlink('dir/link')"),
    "link target at the top": ("pass", "os.readlink('link')"),
    "link target by descriptor": (
        "fd = os.open('dir/link', os.O_PATH | os.O_NOFOLLOW)",
        "os.readlink('', dir_fd=fd)",
    ),
    "working directory": ("os.chdir('dir')", "os.listdir('.'), os.getcwd()"),
    "name in the working directory": ("os.chdir('dir')", "os.close(os.open('empty', os.O_PATH))"),
    "missing name in the working directory": ("os.chdir('dir')", "os.stat('missing')"),
    "link in the working directory": ("os.chdir('dir')", "os.readlink('link')"),
    "extended attribute": (OPEN + "; os.setxattr(fd, 'user.a', b'b')", "os.getxattr(fd, 'user.a')"),
}


@pytest.mark.parametrize(("setup", "call"), CALLS.values(), ids=CALLS)
def test_call_waits_and_then_gets_the_same_answer(mount, setup, call):
    (mount.path / "dir").mkdir()
    (mount.path / "dir/file").write_bytes(os.urandom(12_000))
    # With no pages, it does not lose its attributes as a side effect of losing those.
    (mount.path / "dir/empty").touch()
    (mount.path / "dir/link").symlink_to("file")
    (mount.path / "link").symlink_to("dir")
    caller = Caller(mount, setup)
    answer = caller.call(call)
    assert (answer == "ENOENT") if "missing" in call else not str(answer).isupper()
    assert caller.call(call) == answer
    with mount.locked():
        # The mountpoint still answers, and that must not open a way past it.
        os.stat(mount.path)
        caller.start_waiting(call)
    assert caller.result() == answer
