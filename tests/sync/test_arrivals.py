"""Changes below a live mount."""

import mmap
import os
import random
import shutil
import time

import pytest

from tests.complete.calls import outcome
from tests.mount.trees import populate, snapshot
from tests.sync.pair import eventually, texts

SIZE = 300_000
# Longer than the mount takes to hear of a change.
SETTLE_S = 0.3


@pytest.mark.parametrize("locked", [False, True], ids=["open", "locked"])
def test_every_kind_of_change_shows(pair, locked):
    root = pair.there.path
    populate(root)
    (root / "papers/hard").unlink()
    pair.deliver()
    pair.converge()
    assert not (pair.here.path / "papers/new").exists()
    (root / "papers/new").write_text("new")
    (root / "papers/drafts").rename(root / "moved")
    (root / "papers/empty").unlink()
    (root / "papers/empty").mkdir()
    (root / "soft").unlink()
    (root / "soft").symlink_to("elsewhere")
    (root / "note").chmod(0o600)
    if locked:
        with pair.here.locked():
            pair.deliver("--delete")
    else:
        pair.deliver("--delete")
    pair.converge()


def last(pattern):
    return lambda paths: paths.sort(key=lambda path: path.match(pattern))


ORDERS = {
    "keyfiles last": last("zia.key.*"),
    "batches last": last("zia.meta/keys/*"),
    "long names last": last("zia.meta/long/*"),
    "shuffled": random.Random(0).shuffle,
}


@pytest.mark.parametrize("order", ORDERS)
def test_files_arrive_in_any_order(pair, order):
    # The next directories get keys of a batch that this laptop has never seen.
    pair.there.remount()
    root, store = pair.there.path, pair.there.store
    (root / "outer/inner").mkdir(parents=True)
    (root / "gone").mkdir()
    for name in ("outer/inner/file", "outer/" + "n" * 200, "gone/file"):
        (root / name).write_text(name)
    (root / "gone/file").rename(root / "orphan")
    (root / "gone").rmdir()
    files = sorted(path.relative_to(store) for path in store.rglob("*") if path.is_file())
    files = [path for path in files if not (pair.inbox / path).exists()]
    ORDERS[order](files)
    expected = snapshot(root)
    for path in files:
        (pair.inbox / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(store / path, pair.inbox / ".arriving")
        (pair.inbox / ".arriving").rename(pair.inbox / path)
        time.sleep(SETTLE_S)
        # Looking too early must not spoil anything.
        pair.here.laptop.run("grep", "-rq", "absent", pair.here.path, check=False)
    eventually(lambda: snapshot(pair.here.path), expected)


def test_a_directory_is_not_removed_before_its_keyfile_arrives(pair):
    (pair.there.path / "directory").mkdir()
    (pair.there.path / "directory/file").write_text("text")
    pair.deliver("--exclude=zia.key.*")
    eventually(lambda: os.listdir(pair.here.path), ["directory"])
    assert outcome((pair.here.path / "directory").rmdir) == "EIO"
    pair.deliver()
    pair.converge()


def start_with(pair, contents):
    (pair.there.path / "file").write_bytes(contents)
    pair.deliver()
    pair.converge()
    return pair.here.path / "file"


@pytest.mark.parametrize("size", [SIZE, SIZE // 2, 2 * SIZE], ids=["same", "shorter", "longer"])
@pytest.mark.parametrize("way", ["--inplace", "--no-inplace"])
def test_a_cached_file_is_never_mixed_with_its_new_version(pair, way, size):
    old, new = b"o" * SIZE, b"n" * size
    path = start_with(pair, old)
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 1 << 17, 0, os.POSIX_FADV_DONTNEED)
    (pair.there.path / "file").write_bytes(new)
    pair.deliver(way)

    def read():
        found = path.read_bytes()
        assert found in (old, new), (found.count(b"o"), found.count(b"n"), len(found))
        return found

    eventually(read, new)


@pytest.mark.parametrize("edit", ["wb", "r+b"], ids=["rewritten", "patched"])
def test_an_open_file_follows_a_change_in_place(pair, edit):
    path = start_with(pair, b"o" * SIZE)
    with open(path, "r+b", buffering=0) as file, mmap.mmap(file.fileno(), SIZE) as mapping:
        assert mapping[:] == b"o" * SIZE
        file.write(b"written here")
        with open(pair.there.path / "file", edit) as theirs:
            theirs.write(b"n" * 2 * SIZE)
        time.sleep(SETTLE_S)
        pair.deliver("--inplace")
        eventually(lambda: os.pread(file.fileno(), 3 * SIZE, 0) == b"n" * 2 * SIZE, True)
        assert mapping[:] == b"n" * SIZE
        os.pwrite(file.fileno(), b"end", 2 * SIZE)
    pair.here.remount()
    assert path.read_bytes() == b"n" * 2 * SIZE + b"end"


# A remote file system keeps a cache of its own for an open file, which hides the change.
@pytest.mark.parametrize("pair", ["local"], indirect=True)
def test_a_write_just_after_a_change_in_place_damages_nothing(pair):
    path = start_with(pair, b"o" * SIZE)
    with open(path, "r+b", buffering=0) as file:
        file.write(b"o")
        (pair.there.path / "file").write_bytes(b"n" * SIZE)
        pair.deliver("--inplace")
        outcome(os.pwrite, file.fileno(), b"n" * 5 * 4056, 4056 - 32)
    pair.here.remount()
    assert path.read_bytes() == b"n" * SIZE


# Below bindfs, as below NFS, the replaced file itself is gone.
@pytest.mark.parametrize("pair", ["local"], indirect=True)
def test_an_open_file_that_is_replaced_keeps_its_old_contents(pair):
    path = start_with(pair, b"o" * SIZE)
    with open(path, "rb") as file:
        (pair.there.path / "file").write_bytes(b"new")
        pair.deliver()
        eventually(path.read_bytes, b"new")
        os.posix_fadvise(file.fileno(), 1 << 17, 0, os.POSIX_FADV_DONTNEED)
        assert file.read() == b"o" * SIZE


def test_a_directory_moved_below_the_mount(pair):
    for name in ("one", "two"):
        (pair.there.path / name).mkdir()
        (pair.there.path / name / "file").write_text(name)
    pair.deliver()
    pair.converge()
    old = pair.in_inbox("one")
    (pair.there.path / "one").rename(pair.there.path / "two/inner")
    old.rename(pair.in_inbox("two/inner"))
    pair.converge()
    (pair.here.path / "two/inner/more").write_text("more")
    assert texts(pair.here.path / "two/inner") == {"file": "one", "more": "more"}
