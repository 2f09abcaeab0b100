"""A full disk refuses new data, and harms none of the old."""

import itertools
import os
import random
import shutil

import pytest

from tests.complete.calls import fallocate, outcome
from tests.crash.disk import Disk
from tests.mount.trees import populate, snapshot

DATA = random.Random(0).randbytes(1 << 17)


@pytest.fixture
def disk(laptop):
    return Disk(laptop, "disk")


@pytest.fixture
def mount(laptop, disk):
    return laptop.mount(laptop.init(disk.store))


def fill(path):
    """Appends until not one more byte fits, and returns what the calls said they wrote."""
    written = bytearray()
    with open(path, "ab", buffering=0) as file:
        for size in (len(DATA), 3000, 100, 1):
            while (count := outcome(file.write, DATA[:size])) != "ENOSPC":
                written += DATA[:count]
            os.fsync(file.fileno())
    return written


def test_filled_through_the_mount(mount):
    populate(mount.path)
    written = fill(mount.path / "filler")
    assert len(written) > 5 << 20
    before = snapshot(mount.path)
    mount.remount()
    assert snapshot(mount.path) == before
    assert (mount.path / "filler").read_bytes() == written
    os.truncate(mount.path / "filler", 1_000_000)
    (mount.path / "new").write_bytes(DATA)
    assert (mount.path / "filler").read_bytes() == written[:1_000_000]


def in_file(call):
    def action(root):
        with open(root / "papers/drafts/long", "r+b", buffering=0) as file:
            call(file.fileno())

    return action


REFUSED = [
    in_file(lambda fd: os.pwrite(fd, DATA, 300_001)),
    in_file(lambda fd: os.pwrite(fd, DATA, 1 << 30)),
    in_file(lambda fd: fallocate(fd, 0, 0, 1 << 20)),
    lambda root: (root / "papers/empty").write_bytes(DATA),
    lambda root: (root / "directory").mkdir(),
    lambda root: (root / "link").symlink_to("x" * 4000),
    lambda root: (root / "note").rename(root / ("n" * 255)),
]


@pytest.mark.parametrize("remount", [False, True], ids=["mounted", "before mounting"])
def test_filled_by_another_program(disk, mount, remount):
    before = populate(mount.path)
    if remount:
        mount.unmount()
    os.sync()
    fill(disk.path / "filler")
    if remount:
        mount.mount()
    assert [outcome(action, mount.path) for action in REFUSED] == ["ENOSPC"] * len(REFUSED)
    assert snapshot(mount.path) == before
    mount.remount()
    assert snapshot(mount.path) == before
    shutil.rmtree(mount.path / "papers")
    os.sync()
    (mount.path / "directory").mkdir()
    (mount.path / "directory/new").write_bytes(DATA)


def test_a_directory_with_a_stray_can_be_removed_from_a_full_disk(disk, mount):
    (mount.path / "directory").mkdir()
    (keyfile,) = mount.store.glob("*/zia.key.*")
    (keyfile.parent / ".DS_Store").write_text("stray")
    os.sync()
    fill(disk.path / "filler")
    (mount.path / "directory").rmdir()
    assert [path.read_text() for path in mount.store.rglob(".DS_Store")] == ["stray"]


def test_out_of_inodes(mount):
    before = populate(mount.path)
    (mount.path / "many").mkdir()
    results = (outcome(os.mknod, mount.path / f"many/{number}") for number in itertools.count())
    assert next(filter(None, results)) == "ENOSPC"
    (mount.path / "many/0").unlink()
    assert outcome((mount.path / "no room for its keyfile").mkdir) == "ENOSPC"
    mount.remount()
    shutil.rmtree(mount.path / "many")
    assert snapshot(mount.path) == before
