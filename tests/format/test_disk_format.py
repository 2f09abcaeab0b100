"""What the mount writes, a reader that was written from docs/disk-format.md alone can read."""

import errno
import os
import random
import shutil

import pytest
from nacl.bindings import crypto_box_seed_keypair

from rig import processes
from tests.reference.store import BLOCK, HEADER, PAGE, Damaged, Store, derive

EDGES = [0, 1, *(n * BLOCK - HEADER + d for n in (1, 2, 40) for d in (-1, 0, 1)), PAGE, 1 << 20]


@pytest.fixture
def store(mount, token):
    return Store(mount.store, token.recovery_key)


def noise(size):
    return random.Random(size).randbytes(size)


def read_through(mount, name):
    try:
        return (mount.path / name).read_bytes()
    except OSError as error:
        assert error.errno == errno.EIO
        return "damaged"


def read_directly(store, name):
    try:
        return store.read(store.find(name))
    except Damaged:
        return "damaged"


def test_settings(store):
    public, _ = crypto_box_seed_keypair(derive(store.store_key, "waiting", b"", 32))
    assert store.waiting_key == public


def test_each_directory_has_its_own_key_in_two_places(mount, store):
    for number in range(300):
        (mount.path / str(number)).mkdir()
    mount.unmount()
    keys = {store.store_key}
    for directory in (store.root, *store.list(store.root).values()):
        (key_id,) = store.key_ids(directory)
        assert (directory / f"zia.key.{key_id.hex()}").read_bytes() == store.seal(key_id)
        keys.add(store.key(key_id))
    assert len(keys) == 302


def test_names(mount, store):
    names = {b"n" * length for length in range(1, 256)}
    names |= {bytes(range(1, 256)).replace(b"/", b"_"), b"zia.store", "übung".encode()}
    for name in names:
        (mount.path / os.fsdecode(name)).touch()
    mount.unmount()
    listed = store.list(store.root)
    assert set(listed) == names
    assert [len(listed[b"n" * length].name) for length in (1, 16, 17, 128, 129)] == [
        *(43, 43, 64, 192, 22)
    ]


def test_conflict_copies_and_strays(mount, store):
    for name in ("short", "long" * 63):
        (mount.path / name).write_text("text")
    mount.unmount()
    for path in store.list(store.root).values():
        for suffix in (".sync-conflict-20270102-101500-ABCDEFG", " (copy)", "-laptop"):
            shutil.copy(path, f"{path}{suffix}")
    (store.root / "Thumbs.db").touch()
    mount.mount()
    assert set(os.listdir(bytes(mount.path))) == set(store.list(store.root))
    assert len(store.list(store.root)) == 8


def test_a_directory_with_two_keys(mount, store):
    for side in "ab":
        (mount.path / side).mkdir()
        for name in ("both", f"only-{side}"):
            (mount.path / side / name).write_text(side)
    mount.unmount()
    shutil.copytree(store.find("b"), store.find("a"), dirs_exist_ok=True)
    mount.mount()
    shown = {bytes(path.name, "ascii"): path.read_bytes() for path in (mount.path / "a").iterdir()}
    assert shown == {name: store.read(path) for name, path in store.list(store.find("a")).items()}
    assert len(shown) == 4


@pytest.mark.parametrize("how", ["written", "appended", "cut", "extended"])
def test_sizes_around_block_edges(mount, store, how):
    wanted = {size: noise(size) for size in EDGES}
    for size, data in wanted.items():
        with (mount.path / str(size)).open("wb", buffering=0) as file:
            if how == "written":
                file.write(data)
            elif how == "appended":
                for offset in range(0, size, 3001):
                    file.write(data[offset : offset + 3001])
            elif how == "cut":
                file.write(data + noise(3 * PAGE))
            else:
                file.write(data[:100])
                wanted[size] = data[:100].ljust(size, b"\0")
            file.truncate(size)
    mount.unmount()
    for size, data in wanted.items():
        path = store.find(str(size))
        assert store.read(path) == data, size
        blocks, rest = divmod(size + HEADER, BLOCK)
        assert path.stat().st_size == (size and PAGE * (blocks + 1) + rest)


def test_holes(mount, store):
    with (mount.path / "sparse").open("wb") as file:
        for offset in (1 << 20, 300_000, 2 << 20):
            file.seek(offset)
            file.write(noise(5000))
    (mount.path / "punched").write_bytes(noise(100_000))
    mount.laptop.run("fallocate", "--punch-hole", "-o", "10", "-l", "90000", mount.path / "punched")
    wanted = {name: (mount.path / name).read_bytes() for name in ("sparse", "punched")}
    mount.unmount()
    for name, data in wanted.items():
        assert store.read(store.find(name)) == data
        assert store.find(name).read_bytes()[10 * PAGE : 11 * PAGE] == bytes(PAGE)


def test_a_file_outlives_its_directory(mount, store):
    (mount.path / "old").mkdir()
    (mount.path / "old/file").write_text("text")
    (mount.path / "old/link").symlink_to("file")
    for name in ("file", "link"):
        (mount.path / "old" / name).rename(mount.path / name)
    (mount.path / "old").rmdir()
    os.link(mount.path / "file", mount.path / "second")
    mount.unmount()
    assert store.find("file").samefile(store.find("second"))
    assert store.read(store.find("second")) == b"text"
    assert store.readlink(store.find("link")) == b"file"


def test_link_targets(mount, store):
    lengths = (1, 16, 3000, 3001, 4095)
    for length in lengths:
        (mount.path / str(length)).symlink_to("t" * length)
    mount.unmount()
    for length in lengths:
        assert store.readlink(store.find(str(length))) == b"t" * length
        assert (len(os.readlink(store.find(str(length)))) == 22) == (length > 3000)


def test_extended_attributes(mount, store):
    wanted = {
        b"user.empty": b"",
        b"user.binary": b"\0a\0" + noise(999),
        b"user." + b"n" * 250: b"v",
    }
    (mount.path / "file").touch()
    (mount.path / "directory").mkdir()
    for path in mount.path.iterdir():
        for name, value in wanted.items():
            os.setxattr(path, name, value)
    mount.unmount()
    assert store.xattrs(store.find("file")) == store.xattrs(store.find("directory")) == wanted


def tears():
    """Ways to spoil the end of a stored file of four pages and 100 bytes of padding."""
    for size in (100, PAGE, 2 * PAGE + 100, 4 * PAGE + 50, 4 * PAGE + 200, 6 * PAGE + 100):
        yield lambda stored, size=size: stored[:size].ljust(size, b"\0")
    for at in (0, 3 * PAGE):
        yield lambda stored, at=at: stored[:at] + bytes(PAGE) + stored[at + PAGE :]
    yield lambda stored: stored[:PAGE] + bytes(PAGE) + stored[2 * PAGE : 3 * PAGE]


@pytest.mark.parametrize("crashed", [False, True])
def test_the_mount_and_the_reader_agree_on_torn_ends(mount, store, crashed):
    data = noise(3 * BLOCK + 100 - HEADER)
    names = {f"{age}{n}": tear for age in ("old", "new") for n, tear in enumerate(tears())}
    for age in ("old", "new"):
        mount.remount()
        for name in filter(lambda name, age=age: name.startswith(age), names):
            (mount.path / name).write_bytes(data)
    if crashed:
        processes.kill(mount.status()["pid"])
        mount.wait_for_exit()
    else:
        mount.unmount()
    for name, tear in names.items():
        store.find(name).write_bytes(tear(store.find(name).read_bytes()))
    verdicts = {name: read_directly(store, name) for name in names}
    mount.mount()
    assert {name: read_through(mount, name) for name in names} == verdicts
    assert verdicts["old1"] == "damaged"
    assert verdicts["new1"] == (data[: BLOCK - HEADER] if crashed else "damaged")
