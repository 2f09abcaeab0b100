"""A store with one of everything in it, ways to harm it, and fsck's verdict."""

import errno
import os
import random
import re

import pytest

from tests.reference.store import BLOCK, HEADER, PAGE, Store

SIZE = 5 * BLOCK + 1000
LONG_NAME = "n" * 200
LONG_TARGET = "far/" * 900


def data(seed, size=SIZE):
    return random.Random(seed).randbytes(size)


def block_range(number, size=SIZE):
    """The plain offsets of a block: its first, and the one after its last."""
    return max(number * BLOCK - HEADER, 0), min((number + 1) * BLOCK - HEADER, size)


def without_blocks(content, *numbers):
    content = bytearray(content)
    for number in numbers:
        start, end = block_range(number, len(content))
        content[start:end] = bytes(end - start)
    return bytes(content)


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), content, offset)


def flip(path, offset, bit=0):
    with path.open("rb") as file:
        [byte] = os.pread(file.fileno(), 1, offset)
    overwrite(path, offset, bytes([byte ^ 1 << bit]))


def page(path, number):
    return path.read_bytes()[number * PAGE : (number + 1) * PAGE]


def respell(text, at=5):
    return text[:at] + ("A" if text[at] != "A" else "B") + text[at + 1 :]


def keyfile(directory):
    [path] = directory.glob("zia.key.*")
    return path


def batch_of(store, directory):
    return store / "zia.meta/keys" / keyfile(directory).suffix[1:-2]


def describe(root):
    """Everything below a directory but its times, by relative path."""

    def one(path):
        if path.is_symlink():
            return os.readlink(path)
        attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
        return path.stat().st_mode, attributes, path.is_file() and path.read_bytes()

    return {str(path.relative_to(root)): one(path) for path in root.rglob("*")}


def assert_eio(action, *arguments):
    with pytest.raises(OSError) as caught:
        action(*arguments)
    assert caught.value.errno == errno.EIO


class Scene:
    """A mount, and its store as the independent reader sees it."""

    def __init__(self, laptop, token, mount):
        self.laptop, self.mount = laptop, mount
        self.top, self.store = mount.path, mount.store
        self.reader = Store(mount.store, token.recovery_key)
        self.stored = self.reader.find

    def populate(self):
        (self.top / "dir/sub").mkdir(parents=True)
        for name in ("dir/file", "dir/other", "dir/sub/deep", f"dir/{LONG_NAME}"):
            (self.top / name).write_bytes(data(name))
        (self.top / "empty").touch()
        (self.top / "dir/link").symlink_to("file")
        (self.top / "dir/far").symlink_to(LONG_TARGET)
        for name in ("dir", "dir/file"):
            os.setxattr(self.top / name, "user.colour", b"green")
            os.setxattr(self.top / name, "user.shape", b"round")
        return describe(self.top)

    def fsck(self, *options):
        return self.laptop.zia("fsck", self.store, *options, check=False)

    def assert_sound(self):
        result = self.fsck()
        assert result.returncode == 0, result.stdout + result.stderr
        assert "faults: 0," in result.stdout
        return result.stdout

    def faults(self):
        """Checks, which changes nothing. Returns the plain and stored path of each fault."""
        before = describe(self.store)
        result = self.fsck()
        assert result.returncode == 1, result.stdout + result.stderr
        assert describe(self.store) == before
        return set(re.findall(r"^fault: /(.*?): .*\n  stored: (.*)", result.stdout, re.M))

    def fault(self, plain, stored):
        return plain, str(stored.relative_to(self.store))

    def remains(self):
        """Every file's bytes, link's target and attribute's value, wherever it is kept."""
        found = set()
        for name, entry in describe(self.store).items():
            if isinstance(entry, str):
                found.add(entry)
            elif not name.startswith("zia.meta/writers/"):
                found |= {entry[2], *entry[1].values()}
        return found

    def repair(self):
        """Repairs, which destroys nothing and leaves a sound store. Returns what it printed."""
        before = self.remains()
        result = self.fsck("--repair")
        assert result.returncode == 0, result.stdout + result.stderr
        assert before <= self.remains()
        self.assert_sound()
        return result.stdout
