"""Whichever pages of a change have landed, with or without the size, nothing synced is lost."""

import os
import random
import shutil

import pytest

from tests.complete.calls import PUNCH_HOLE, fallocate, outcome
from tests.crash.states import crash_states, traced

OLD, NEW = (random.Random(seed).randbytes(30_000) for seed in range(2))
# At this size the last block is empty.
EDGE = 2 * 4056 - 32


def write(offset, size):
    return lambda fd: os.pwrite(fd, NEW[:size], offset)


def truncate(size):
    return lambda fd: os.ftruncate(fd, size)


def punch(offset, size):
    return lambda fd: fallocate(fd, PUNCH_HOLE, offset, size)


# The synced size, and then the changes.
CASES = {
    "first write": (0, write(0, 10_000)),
    "first write after a hole": (0, write(20_000, 5000)),
    "small appends": (100, write(100, 10), write(110, 10)),
    "long append": (5000, write(5000, 13_000)),
    "appends over an edge": (
        EDGE - 10,
        write(EDGE - 10, 10),
        write(EDGE, 10),
        write(EDGE + 10, 5000),
    ),
    "append at an edge": (EDGE, write(EDGE, 5000)),
    "overwrite": (20_000, write(3000, 10_000)),
    "overwrite past the end": (10_000, write(3000, 12_000)),
    "write after a hole": (5000, write(25_000, 5000)),
    "hole and then data in it": (5000, truncate(25_000), write(12_000, 5000)),
    "grow within a block": (5000, truncate(6000)),
    "shrink within a block": (6000, truncate(5000)),
    "shrink": (20_000, truncate(5000)),
    "shrink to an edge": (20_000, truncate(EDGE)),
    "shrink and append": (15_000, truncate(5000), write(5000, 6000)),
    "shrink and grow": (15_000, truncate(5000), truncate(20_000)),
    "append and shrink": (5000, write(5000, 9000), truncate(9000)),
    "empty": (10_000, truncate(0)),
    "empty and write": (10_000, truncate(0), write(0, 9000)),
    "punch": (25_000, punch(3000, 15_000)),
    "punch to the end": (20_000, punch(3000, 30_000)),
}


def record(mount, case, is_old):
    """Returns the plain versions that the file goes through, and its possible stored states."""
    size, *changes = CASES[case]
    path = mount.path / "file"
    fd = os.open(path, os.O_RDWR | os.O_CREAT)
    os.write(fd, OLD[:size])
    os.fsync(fd)
    if is_old:
        os.close(fd)
        mount.remount()
        fd = os.open(path, os.O_RDWR)
    stored = mount.stored(path)
    before, versions = stored.read_bytes(), [path.read_bytes()]
    with traced(mount, stored) as calls:
        for change in changes:
            change(fd)
            versions.append(path.read_bytes())
    os.close(fd)
    return versions, crash_states(before, calls, stored.read_bytes())


def crashed_store(mount, states):
    """A copy of the store as it is while mounted. Files aN and bN are both in state N."""
    contents = {}
    for number, state in enumerate(states):
        for path in (mount.path / f"a{number}", mount.path / f"b{number}"):
            path.touch()
            contents[path.stat().st_ino] = state
    copy = shutil.copytree(mount.store, mount.laptop.home / "crashed")
    for entry in os.scandir(mount.store):
        if entry.inode() in contents:
            (copy / entry.name).write_bytes(contents[entry.inode()])
    return copy


def is_made_of(found, versions):
    """Each byte is that of some version, or zero past the end of one."""
    padded = [version.ljust(len(found), b"\0") for version in versions]
    sizes = [len(version) for version in versions]
    return min(sizes) <= len(found) <= max(sizes) and all(
        column[0] in column[1:] for column in zip(found, *padded, strict=False)
    )


@pytest.mark.parametrize("age", ["old", "new"])
@pytest.mark.parametrize("case", CASES)
def test_every_torn_state(laptop, mount, case, age):
    versions, states = record(mount, case, age == "old")
    assert len(states) > 1
    after, expected = laptop.mount(crashed_store(mount, states)), {}
    for number in range(len(states)):
        found = outcome((after.path / f"a{number}").read_bytes)
        assert found != "EIO" and is_made_of(found, versions), f"{number} of {len(states)}"
        # One twin has been read, and the other has not.
        for name in (f"a{number}", f"b{number}"):
            with open(after.path / name, "ab") as file:
                file.write(NEW[:5000])
            expected[name] = found + NEW[:5000]
    after.remount()
    for name, contents in expected.items():
        assert (after.path / name).read_bytes() == contents
        (after.path / name).unlink()


def test_control_without_a_crash_the_same_states_are_damage(laptop, mount):
    _, states = record(mount, "long append", is_old=True)
    store = crashed_store(mount, states)
    shutil.rmtree(store / "zia.meta/writers")
    after = laptop.mount(store)
    results = [outcome((after.path / f"a{number}").read_bytes) for number in range(len(states))]
    assert len(states) / 2 < results.count("EIO") < len(states)


@pytest.mark.parametrize("landed", [b"", bytes(108), None], ids=["name", "size", "nothing"])
def test_a_new_directory_whose_keyfile_did_not_land(laptop, mount, landed):
    names = [] if landed is None else ["file"]
    (mount.path / "new").mkdir()
    for name in names:
        (mount.path / "new" / name).write_bytes(OLD)
    store = shutil.copytree(mount.store, laptop.home / "crashed")
    (keyfile,) = store.glob("*/zia.key.*")
    keyfile.unlink()
    if landed is not None:
        keyfile.write_bytes(landed)
    after = laptop.mount(store)
    (after.path / "new/later").write_bytes(OLD)
    after.remount()
    found = {path.name: path.read_bytes() for path in (after.path / "new").iterdir()}
    assert found == dict.fromkeys([*names, "later"], OLD)
    shutil.rmtree(after.path / "new")
