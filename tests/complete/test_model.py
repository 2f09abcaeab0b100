"""Random operations give the same results in a mount as in a plain directory."""

import mmap
import os
import random

import pytest

from tests.complete import calls
from tests.mount.trees import snapshot

SEEDS = int(os.environ.get("ZIA_MODEL_SEEDS", 3))
NAMES = ["a", "b", "c", "zia.store", "L" * 200]
DATA = random.Random(0).randbytes(1 << 18)


class Actor:
    """Two with the same seed make the same calls, for as long as they get the same answers."""

    def __init__(self, root, seed):
        self.root, self.random, self.files = root, random.Random(seed), []
        self.directories = [root]

    def path(self):
        return self.random.choice(self.directories) / self.random.choice(NAMES)

    def fd(self):
        return self.random.choice(self.files)

    def offset(self):
        """Mostly near the edge of a page or of a block."""
        edge = self.random.choice([0, 4096, 4056, 4056]) * self.random.choice([1, 1, 2, 3, 9, 40])
        return max(0, edge + self.random.choice([-33, -32, -31, -1, 0, 1, 77, 2000]))

    def data(self):
        return DATA[self.random.randrange(1000) :][: self.offset() + 1]

    def open(self):
        extra = self.random.choice([0, 0, os.O_TRUNC, os.O_APPEND, os.O_EXCL])
        self.files.append(os.open(self.path(), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | extra))
        if len(self.files) > 5:
            os.close(self.files.pop(0))

    def write(self):
        return os.pwrite(self.fd(), self.data(), self.offset())

    def read(self):
        return os.pread(self.fd(), self.offset(), self.offset())

    def map(self):
        fd, start, data = self.fd(), self.offset(), self.data()
        if start + len(data) > os.fstat(fd).st_size:
            return None
        with mmap.mmap(fd, 0) as mapping:
            mapping[start : start + len(data)] = data
            return mapping[:]

    def truncate(self):
        os.ftruncate(self.fd(), self.offset())

    def allocate(self):
        mode = self.random.choice([0, calls.KEEP_SIZE, calls.PUNCH_HOLE, calls.ZERO_RANGE])
        calls.fallocate(self.fd(), mode, self.offset(), self.offset())

    def forget(self):
        os.posix_fadvise(self.fd(), 0, 0, os.POSIX_FADV_DONTNEED)

    def stat(self):
        info = os.fstat(self.fd())
        return info.st_mode, info.st_nlink, info.st_size

    def mkdir(self):
        path = self.path()
        path.mkdir()
        self.directories = [self.root, *self.directories[1:][-3:], path]

    def rmdir(self):
        self.path().rmdir()

    def list(self):
        return sorted(os.listdir(self.random.choice(self.directories)))

    def unlink(self):
        self.path().unlink()

    def rename(self):
        flags = self.random.choice([0, 0, calls.NOREPLACE, calls.EXCHANGE])
        calls.rename(self.path(), self.path(), flags)

    def link(self):
        os.link(self.path(), self.path(), follow_symlinks=False)

    def symlink(self):
        self.path().symlink_to("nowhere/" * self.random.choice([1, 500]))

    def chmod(self):
        os.fchmod(self.fd(), self.random.randrange(0o1000))

    def set_attribute(self):
        fd = self.fd()
        os.setxattr(fd, "user." + self.random.choice("xy"), self.data()[:300])
        return calls.attributes(fd)

    def close_all(self):
        while self.files:
            os.close(self.files.pop())


ON_NAMES = "open open mkdir rmdir list unlink unlink rename rename rename link symlink"
ON_FILES = "write write write read read map truncate allocate forget stat chmod set_attribute"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_operations(laptop, mount, seed):
    plain = laptop.directory("plain")
    ours, model = Actor(mount.path, seed), Actor(plain, seed)
    choose, succeeded = random.Random(seed).choice, set()
    for step in range(1, 3001):
        name = choose(f"{ON_NAMES} {ON_FILES if model.files else ''}".split())
        expected = calls.outcome(getattr(model, name))
        assert calls.outcome(getattr(ours, name)) == expected, f"step {step}: {name}"
        if not isinstance(expected, str):
            succeeded.add(name)
        if step % 1000 == 0:
            ours.close_all()
            model.close_all()
            mount.remount()
        elif step % 250 == 0:
            with mount.locked():
                pass
        if step % 250 == 0:
            assert snapshot(mount.path) == snapshot(plain), f"step {step}"
    assert succeeded >= set(f"{ON_NAMES} {ON_FILES}".split()) - {"rmdir"}
