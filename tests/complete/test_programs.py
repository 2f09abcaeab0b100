"""Real programs, each judged by its own checks after a remount."""

import os
import sqlite3
from contextlib import closing

import pytest

from rig import REPO
from tests.complete.calls import attributes
from tests.mount.trees import populate, snapshot


@pytest.fixture
def shell(laptop, mount):
    def run(script, *arguments):
        return laptop.run("sh", "-ec", script, "sh", *arguments, cwd=mount.path).stdout

    return run


@pytest.fixture
def source(laptop):
    root = laptop.directory("source")
    populate(root)
    os.setxattr(root / "note", "user.tag", b"value")
    (root / "sparse").write_text("start")
    os.truncate(root / "sparse", 1 << 22)
    (root / ("long" * 60)).mkdir(0o555)
    return root


def test_git(mount, shell):
    shell(
        """git config --global user.name tester; git config --global user.email tester@example.org
        git init -q -b main one; cd one; cp -r "$1" .; git add .; git commit -qm first
        git checkout -qb side; git mv ziafs moved; git commit -qm second
        git checkout -q main; echo more >>ziafs/CMakeLists.txt; git commit -qam third
        git merge -q --no-edit side; git gc -q; git clone -q . ../two""",
        REPO / "ziafs",
    )
    mount.remount()
    for clone in ("one", "two"):
        # Unlike status, diff-files reports a file whose times or inode number changed.
        assert shell(f"cd {clone}; git fsck --strict; git diff-files; git status -s") == ""
        assert (mount.path / clone / "moved/CMakeLists.txt").read_text().endswith("\nmore\n")


@pytest.mark.parametrize("way", ["--sparse", "--inplace"])
def test_rsync(mount, shell, source, way):
    command = f'rsync -aHX --delete --no-whole-file {way} "$1/" copy'
    shell(command, source)
    (source / "soft").unlink()
    with open(source / "papers/drafts/long", "r+b") as file:
        file.write(b"changed")
        file.truncate(200_000)
    shell(command, source)
    mount.remount()
    assert shell(command + " --checksum --itemize-changes --dry-run", source) == ""
    assert snapshot(mount.path / "copy") == snapshot(source)


def test_tar(mount, shell, source):
    shell('tar -C "$1" --xattrs -Scf a.tar .; mkdir copy; tar -C copy --xattrs -xf a.tar', source)
    mount.remount()
    assert shell("tar -C copy --compare -f a.tar; tar -C copy -Scf b.tar .") == ""
    assert snapshot(mount.path / "copy") == snapshot(source)
    assert attributes(mount.path / "copy/note") == {"user.tag": b"value"}


@pytest.mark.parametrize("journal", ["delete", "truncate", "wal"])
def test_sqlite_with_two_writers(laptop, mount, journal):
    path = mount.path / "db"
    laptop.run("sqlite3", path, f"pragma journal_mode={journal}; create table t(data)")
    script = f".timeout 60000\npragma journal_mode={journal}; pragma mmap_size=100000000;\n"
    script += "insert into t values(randomblob(5000));\n" * 40
    writers = [laptop.spawn("sqlite3", "-bail", path) for _ in range(2)]
    for writer in writers:
        writer.stdin.write(script)
        writer.stdin.flush()
    assert [writer.communicate()[1] for writer in writers] == ["", ""]
    laptop.run("sqlite3", path, "delete from t where rowid % 2; vacuum")
    mount.remount()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        assert database.execute("select sum(length(data)) from t").fetchone() == (40 * 5000,)


def test_a_reader_sees_whole_versions_of_a_file_saved_by_rename(laptop, mount):
    path = mount.path / "text"
    path.write_text("0\n" * 3000)
    script = "for n in $(seq 100); do yes $n | head -3000 >.new; sync .new; mv .new text; done"
    editor = laptop.spawn("sh", "-ec", script, cwd=mount.path)
    versions = []
    while editor.poll() is None:
        lines = path.read_text().split()
        assert lines == lines[:1] * 3000 != []
        versions.append(int(lines[0]))
    assert versions == sorted(versions)
    assert len(set(versions)) > 1
    assert path.read_text() == "100\n" * 3000


def test_a_sparse_disk_image(laptop, mount, shell, source):
    inner = laptop.directory("inner")
    shell(
        """truncate -s 1G image; mkfs.ext4 -q image; mount -o loop image "$2"
        cp -a "$1" "$2"; fstrim "$2"; umount "$2"; cp --sparse=always image copy""",
        source,
        inner,
    )
    mount.remount()
    assert (mount.path / "copy").stat().st_blocks * 512 < 50 << 20
    shell('e2fsck -fn copy; mount -o loop,ro copy "$1"', inner)
    assert snapshot(inner / "source") == snapshot(source)
    laptop.run("umount", inner)
