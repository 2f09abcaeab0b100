"""Holes, attributes, locks, modes, and files that are open while their names change."""

import fcntl
import mmap
import os
import random
import resource
import shutil
import sys

import pytest

from rig import wait_until
from tests.complete.calls import (
    KEEP_SIZE,
    PUNCH_HOLE,
    attributes,
    data_extents,
    fallocate,
    outcome,
)

MIB, TIB = 1 << 20, 1 << 40
DATA = random.Random(0).randbytes(MIB)


def allocated(file):
    os.fsync(file.fileno())
    return os.fstat(file.fileno()).st_blocks * 512


def test_a_sparse_file_of_a_tebibyte(mount):
    offsets = [0, 5 << 30, TIB // 2 + 1, TIB - 5000]
    with open(mount.path / "sparse", "wb") as file:
        file.truncate(TIB)
        for offset in offsets:
            os.pwrite(file.fileno(), DATA[:5000], offset)
    mount.remount()
    with open(mount.path / "sparse", "rb") as file:
        assert os.fstat(file.fileno()).st_size == TIB
        assert allocated(file) < MIB
        for offset, (start, end) in zip(offsets, data_extents(file.fileno()), strict=True):
            assert offset - MIB < start <= offset < offset + 5000 <= end < offset + MIB
            expected = bytes(offset - start) + DATA[:5000] + bytes(end - offset - 5000)
            assert os.pread(file.fileno(), end - start, start) == expected
        assert os.pread(file.fileno(), MIB, TIB // 4) == bytes(MIB)
    os.truncate(mount.path / "sparse", 6000)
    assert (mount.path / "sparse").read_bytes() == DATA[:5000] + bytes(1000)


def test_a_size_past_the_lower_limit_is_refused_and_harmless(mount):
    path = mount.path / "file"
    path.write_bytes(DATA)
    with open(path, "r+b") as file:
        assert outcome(file.truncate, (1 << 63) - 1) == "EFBIG"
        assert outcome(os.pwrite, file.fileno(), b"x", (1 << 63) - 2) == "EFBIG"
    mount.remount()
    assert path.read_bytes() == DATA


def test_fallocate_reserves_and_punching_frees(mount):
    path = mount.path / "file"
    with open(path, "w+b", buffering=0) as file:
        fallocate(file.fileno(), KEEP_SIZE, 0, MIB)
        assert (allocated(file) >= MIB, path.stat().st_size) == (True, 0)
        fallocate(file.fileno(), 0, 0, 4 * MIB)
        assert (allocated(file) >= 4 * MIB, path.read_bytes()) == (True, bytes(4 * MIB))
        file.write(DATA * 4)
        fallocate(file.fileno(), PUNCH_HOLE, 1000, 3 * MIB)
        assert allocated(file) < 1.1 * MIB
        assert len(data_extents(file.fileno())) == 2
    mount.remount()
    assert path.read_bytes() == DATA[:1000] + bytes(3 * MIB) + DATA[1000:]


def test_direct_and_cached_io_agree(mount):
    path = mount.path / "file"
    path.write_bytes(bytes(2 * MIB))
    fd = os.open(path, os.O_RDWR | os.O_DIRECT)
    with mmap.mmap(-1, MIB) as aligned:
        aligned[:] = DATA
        assert os.pwrite(fd, aligned, 4096) == MIB
        assert path.read_bytes() == bytes(4096) + DATA + bytes(MIB - 4096)
        path.write_bytes(DATA[:5000])
        assert os.preadv(fd, [aligned], 512) == 5000 - 512
        assert aligned[: 5000 - 512] == DATA[512:5000]
    os.close(fd)


@pytest.mark.parametrize("make", ["touch", "mkdir"])
def test_extended_attributes(mount, make):
    path = mount.path / "entry"
    getattr(path, make)()
    wanted = {"user.empty": b"", "user.zia.x": b"\0\1", "user." + "n" * 250: DATA[:2000]}
    for name, value in wanted.items():
        os.setxattr(path, name, b"first", os.XATTR_CREATE)
        os.setxattr(path, name, value, os.XATTR_REPLACE)
    assert outcome(os.setxattr, path, "user.empty", b"", os.XATTR_CREATE) == "EEXIST"
    assert outcome(os.setxattr, path, "user.none", b"", os.XATTR_REPLACE) == "ENODATA"
    assert outcome(os.setxattr, path, "trusted.other", b"") == "ENOTSUP"
    mount.remount()
    assert attributes(path) == wanted
    for name in wanted:
        os.removexattr(path, name)
        assert outcome(os.getxattr, path, name) == "ENODATA"
    assert os.listxattr(path) == []


@pytest.mark.parametrize("kind", ["flock", "lockf"])
def test_a_lock_excludes_others_by_any_name_and_across_a_departure(laptop, mount, kind):
    def is_free():
        script = f"import fcntl as f; f.{kind}(open('link', 'r+'), f.LOCK_EX | f.LOCK_NB)"
        result = laptop.run(sys.executable, "-c", script, cwd=mount.path, check=False)
        assert not result.returncode or "BlockingIOError" in result.stderr
        return not result.returncode

    with open(mount.path / "file", "w") as file:
        os.link(mount.path / "file", mount.path / "link")
        getattr(fcntl, kind)(file, fcntl.LOCK_EX)
        assert not is_free()
        with mount.locked():
            pass
        assert not is_free()
    assert is_free()


@pytest.mark.parametrize("fate", ["moved", "unlinked", "replaced", "uprooted"])
def test_an_open_file_works_whatever_happens_to_its_name(mount, fate):
    root, path = mount.path, mount.path / "directory/file"
    path.parent.mkdir()
    (root / "other").write_text("other")
    with open(path, "w+b", buffering=0) as file:
        fd = file.fileno()
        file.write(DATA)
        {
            "moved": lambda: path.rename(root / "moved"),
            "unlinked": path.unlink,
            "replaced": lambda: (root / "other").rename(path),
            "uprooted": lambda: shutil.rmtree(path.parent),
        }[fate]()
        with mount.locked():
            pass
        assert os.pread(fd, MIB, 0) == DATA
        file.truncate(0)
        os.pwrite(fd, DATA[:9000], 0)
        os.fchmod(fd, 0o640)
        os.setxattr(fd, "user.tag", b"value")
        os.utime(fd, (1, 2))
        os.fsync(fd)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        with open(f"/proc/self/fd/{fd}", "rb") as again:
            assert again.read() == DATA[:9000]
        info = os.fstat(fd)
        assert (info.st_nlink, info.st_mode, info.st_mtime) == (fate == "moved", 0o100640, 2)
        assert attributes(fd) == {"user.tag": b"value"}


def test_a_server_without_descriptors_still_serves_open_files_and_locks(mount):
    """Each open file takes one of the server's, up to its hard limit."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    files = []
    while (file := outcome(open, mount.path / str(len(files)), "wb", 0)) != "EMFILE":
        files.append(file)
    assert len(files) > 900
    with mount.locked():
        assert mount.state == "locked"
    for file in files:
        file.write(b"text")
    for file in files:
        file.close()
    mount.remount()
    assert [path.read_text() for path in mount.path.iterdir()] == ["text"] * len(files)


def test_deleted_files_give_their_descriptors_back(mount):
    def descriptors():
        return len(os.listdir(f"/proc/{mount.pids[0]}/fd"))

    before = descriptors()
    for _ in range(1100):
        (mount.path / "directory").mkdir()
        (mount.path / "directory/file").write_text("text")
        shutil.rmtree(mount.path / "directory")
    wait_until(lambda: descriptors() < before + 20, "descriptors to be closed")


MODES = {
    "write-only file": "echo a >f; chmod 200 f; REMOUNT; echo b >>f; truncate -s 3 f; cat f;"
    " chmod 600 f; cat f",
    "read-only at birth": "umask 777; exec 3>f; echo a >&3; echo b >&3; exec 3>&-; REMOUNT;"
    " stat -c '%a %s' f; chmod 400 f; cat f; echo c >f",
    "closed while open": "echo a >f; exec 3<f; chmod 200 f; echo b >>f; chmod 0 f; cat <&3",
    "read-only directory": "mkdir -m 555 d e; REMOUNT; touch d/f; ls -a d; mv -T d e; rmdir e; ls",
    "closed directory": "mkdir -m 0 d; REMOUNT; ls d; stat -c %a d; rmdir d; ls",
    "search only": "mkdir d; echo a >d/f; chmod 100 d; REMOUNT; cat d/f; ls d; stat -c %a d",
    "drop box": "mkdir -m 300 d; REMOUNT; echo a >d/f; sync d/f; mkdir d/e; mv d/f d/e; cat d/e/f",
    "synced drop box": "mkdir -m 300 d; echo a >d/f; sync d/f; cat d/f",
    "list only": "mkdir d; touch d/f; chmod 400 d; REMOUNT; ls d; cat d/f",
    "attributes": "touch f; setfattr -n user.a -v 1 f; chmod 200 f; REMOUNT;"
    " setfattr -n user.b -v 2 f; getfattr -m - f | sort; chmod 400 f; getfattr -n user.b f",
    "set-user-id": "echo a >f; chmod 6755 f; REMOUNT; stat -c %a f; echo b >>f; stat -c %a f",
}


@pytest.mark.ordinary_user
@pytest.mark.parametrize("case", MODES)
def test_modes_mean_the_same_for_an_ordinary_user(laptop, mount, case):
    plain = laptop.directory("plain")
    for script in MODES[case].split("REMOUNT;"):
        ours, theirs = (
            laptop.run("env", "-C", root, "sh", "-c", f"exec 2>&1; {script}", check=False).stdout
            for root in (mount.path, plain)
        )
        assert ours == theirs
        assert "not found" not in theirs
        mount.remount()
