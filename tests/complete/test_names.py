"""Names, links and renames."""

import os
import random
import shutil
import socket
import stat

import pytest

from tests.complete.calls import EXCHANGE, NOREPLACE, attributes, outcome, rename
from tests.mount.trees import populate, snapshot

NAME_BYTES = bytes(set(range(1, 256)) - set(b"/"))


def assert_names_work(mount, names):
    """As files, after renames, and as directories."""
    root = mount.path
    for name in names:
        (root / name).write_bytes(os.fsencode(name))
    mount.remount()
    assert sorted(os.listdir(root)) == sorted(names)
    for name in names:
        (root / name).rename(root / "in passing")
        (root / name).mkdir()
        (root / "in passing").rename(root / name / name)
    mount.remount()
    for name in names:
        assert os.listdir(root / name) == [name]
        assert (root / name / name).read_bytes() == os.fsencode(name)
        shutil.rmtree(root / name)
    assert os.listdir(root) == []


def test_names_of_every_length_and_byte(mount):
    choose = random.Random(0).choices
    names = {bytes(choose(NAME_BYTES, k=length)) for length in range(1, 256)}
    names |= {bytes([byte]) for byte in NAME_BYTES} - {b"."}
    assert_names_work(mount, [os.fsdecode(name) for name in names])


def test_names_that_the_store_uses(mount):
    (mount.path / "file").touch()
    names = os.listdir(mount.store)
    assert {"zia.store", "zia.meta"} < set(names)
    assert_names_work(mount, [*names, "file", "file.conflict-01234567", ".stfolder", "...", " "])


def test_link_targets_of_any_length(mount):
    choose = random.Random(0).choices
    lengths = [1, 2, 15, 16, 17, 255, 256, *range(2990, 3010), 4094, 4095]
    targets = {str(n): os.fsdecode(bytes(choose(NAME_BYTES + b"/", k=n))) for n in lengths}
    (mount.path / "first").mkdir()
    for name, target in targets.items():
        os.symlink(target, mount.path / "first" / name)
        os.link(mount.path / "first" / name, mount.path / name, follow_symlinks=False)
    shutil.rmtree(mount.path / "first")
    mount.remount()
    for name, target in targets.items():
        assert os.readlink(mount.path / name) == target
        assert (mount.path / name).lstat().st_size == int(name)
    assert outcome(os.symlink, "x" * 4096, mount.path / "longer") == "ENAMETOOLONG"


@pytest.mark.parametrize("length", [1, 255])
def test_rename_flags(mount, length):
    root = mount.path
    (root / "sub").mkdir()
    file, directory, free = root / ("f" * length), root / "sub" / ("d" * length), root / "free"
    file.write_text("file")
    directory.mkdir()
    (directory / "inner").write_text("inner")
    assert outcome(rename, file, directory / "inner", NOREPLACE) == "EEXIST"
    assert outcome(rename, file, free, EXCHANGE) == "ENOENT"
    rename(file, directory, EXCHANGE)
    rename(file / "inner", free, NOREPLACE)
    for _ in range(2):
        assert (directory.read_text(), free.read_text(), os.listdir(file)) == ("file", "inner", [])
        mount.remount()


def test_special_files(mount):
    kinds = {"pipe": stat.S_IFIFO, "char": stat.S_IFCHR, "block": stat.S_IFBLK}
    device = os.makedev(240, 70_000)
    for name, kind in kinds.items():
        os.mknod(mount.path / name, kind | 0o600, device)
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind(str(mount.path / "socket"))
        server.listen()
        client.connect(str(mount.path / "socket"))
    mount.remount()
    found = {entry.name: stat.S_IFMT(entry.stat().st_mode) for entry in os.scandir(mount.path)}
    assert found == kinds | {"socket": stat.S_IFSOCK}
    assert (mount.path / "block").stat().st_rdev == device
    with open(mount.path / "pipe", "r+b", buffering=0) as pipe:
        (mount.path / "pipe").unlink()
        pipe.write(b"through")
        assert pipe.read(7) == b"through"


def test_inode_numbers_last(mount):
    def numbers(root):
        return {path.relative_to(root): path.lstat().st_ino for path in root.rglob("*")}

    (mount.path / "old").mkdir()
    populate(mount.path / "old")
    before = numbers(mount.path / "old")
    assert len(set(before.values())) == len(before) - 1, "all differ but the hard link's"
    (mount.path / "old").rename(mount.path / "new")
    mount.remount()
    for entry in os.scandir(mount.path / "new"):
        assert entry.inode() == entry.stat(follow_symlinks=False).st_ino
    assert numbers(mount.path / "new") == before


def test_files_outlive_the_directory_that_they_were_made_in(mount):
    root = mount.path
    (root / "first").mkdir()
    (root / "second").mkdir()
    for name in ("moved", "linked"):
        (root / "first" / name).write_text(name * 2000)
    os.setxattr(root / "first/moved", "user.tag", b"kept")
    (root / "first/soft").symlink_to("moved")
    (root / "first/moved").rename(root / "second/moved")
    (root / "first/soft").rename(root / "second/soft")
    os.link(root / "first/linked", root / "second/linked")
    shutil.rmtree(root / "first")
    before = snapshot(root)
    mount.remount()
    assert snapshot(root) == before
    assert (root / "second/soft").read_text() == "moved" * 2000
    assert attributes(root / "second/moved") == {"user.tag": b"kept"}


def test_a_listing_survives_changes_to_its_directory(mount):
    names = {f"{number:0200}" for number in range(600)}
    for name in names:
        (mount.path / name).touch()
    seen = []
    for entry in os.scandir(mount.path):
        if entry.name in names:
            seen.append(entry.name)
            os.rename(entry.path, entry.path + "x")
    assert sorted(seen) == sorted(names)


def test_paths_deeper_than_path_max(laptop, mount):
    """There are also more levels than the server has descriptors."""

    def descend(make):
        fd = os.open(mount.path, os.O_RDONLY)
        for _ in range(1500):
            if make:
                os.mkdir("d", dir_fd=fd)
            parent, fd = fd, os.open("d", os.O_RDONLY, dir_fd=fd)
            os.close(parent)
        os.close(fd)

    bottom = mount.path / ("d/" * 1500) / "file"
    descend(make=True)
    bottom.write_text("deep")
    mount.remount()
    descend(make=False)
    assert bottom.read_text() == "deep"
    laptop.run("rm", "-r", mount.path / "d")
    assert os.listdir(mount.path) == []
