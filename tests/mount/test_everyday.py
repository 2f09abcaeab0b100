"""Everyday operations leave the same tree as in a plain directory, also after a remount."""

import errno
import mmap
import os
import random
import shutil

import pytest

from rig import REPO
from tests.mount.trees import populate, snapshot

DATA = random.Random(1).randbytes(1 << 20)
# Around the edges of a page, and of a stored block whatever its overhead.
SIZES = [0, 1, *range(4040, 4100, 3), 4096, 8120, 8192, 131072, 131073, len(DATA)]


def write_whole_files(root):
    for size in SIZES:
        (root / str(size)).write_bytes(DATA[:size])


def overwrite_parts(root):
    choose = random.Random(2).randrange
    with open(root / "file", "wb") as file:
        for _ in range(300):
            start = choose(len(DATA))
            os.pwrite(file.fileno(), DATA[start : start + choose(1, 9000)], choose(200_000))


def append(root):
    for size in range(1, 400, 3):
        with open(root / "log", "ab") as file:
            file.write(DATA[size : 2 * size])


def truncate(root):
    for size in SIZES:
        (root / str(size)).write_bytes(DATA[:10_000])
        os.truncate(root / str(size), size)
    (root / "regrown").write_bytes(DATA)
    os.truncate(root / "regrown", 5000)
    os.truncate(root / "regrown", 50_000)
    (root / "rewritten").write_bytes(DATA)
    (root / "rewritten").write_bytes(b"short")


def write_through_mappings(root):
    with open(root / "file", "w+b") as file:
        file.truncate(100_000)
        with mmap.mmap(file.fileno(), 0) as shared:
            shared[4000:70_000] = DATA[:66_000]
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as private:
            assert private[4000:70_000] == DATA[:66_000]
            private[:5000] = DATA[-5000:]


def rename(root):
    populate(root)
    (root / "other/empty").mkdir(parents=True)
    (root / "note").rename(root / "other/moved")
    (root / "papers/drafts/long").rename(root / "papers/empty")
    (root / "soft").rename(root / "papers/drafts/soft")
    (root / "papers").rename(root / "other/empty")


def link(root):
    populate(root)
    with open(root / "papers/hard", "a") as file:
        file.write("and bread\n")
    assert (root / "note").read_text() == "buy milk\nand bread\n"
    assert (root / "note").samefile(root / "papers/hard")
    os.link(root / "note", root / "papers/drafts/third")
    (root / "note").unlink()
    (root / "dangling").symlink_to("../" + "far/" * 200)
    assert (root / "soft").stat().st_size == 300_001
    (root / "papers/drafts/long").write_bytes(DATA)


def change_modes(root):
    for mode in (0o400, 0o640, 0o755, 0o4755):
        (root / f"file{mode:o}").write_text("text")
        (root / f"file{mode:o}").chmod(mode)
    for mode in (0o700, 0o555, 0o1777):
        (root / f"directory{mode:o}").mkdir()
        (root / f"directory{mode:o}").chmod(mode)


def remove(root):
    populate(root)
    shutil.rmtree(root / "papers")
    (root / "papers").mkdir()
    (root / "soft").unlink()


def sync(root):
    with open(root / "file", "wb", buffering=0) as file:
        for call in (os.fsync, os.fdatasync) * 3:
            file.write(DATA[:3000])
            call(file.fileno())
    directory = os.open(root, os.O_RDONLY)
    os.fsync(directory)
    os.close(directory)


def use_odd_names(root):
    for name in ("a b", "-rf", "Case", "case", "naïve ☃", "line\nbreak", "\udcff", "x" * 255):
        (root / name).mkdir()
        (root / name / name).write_bytes(os.fsencode(name))


@pytest.mark.parametrize(
    "work",
    [
        write_whole_files,
        overwrite_parts,
        append,
        truncate,
        write_through_mappings,
        rename,
        link,
        change_modes,
        remove,
        sync,
        use_odd_names,
    ],
)
def test_same_result_as_a_plain_directory(laptop, mount, work):
    plain = laptop.directory("plain")
    work(plain)
    work(mount.path)
    assert snapshot(mount.path) == snapshot(plain) != {}
    mount.remount()
    assert snapshot(mount.path) == snapshot(plain)


def test_times_are_kept_and_a_write_moves_them(mount):
    populate(mount.path)
    paths = [mount.path / name for name in ("note", "papers", "soft")]
    times = (1_000_000_000_123_456_789, 1_200_000_000_987_654_321)
    for path in paths:
        os.utime(path, ns=times, follow_symlinks=False)
    mount.remount()
    assert [(path.lstat().st_atime_ns, path.lstat().st_mtime_ns) for path in paths] == [times] * 3
    (mount.path / "note").write_text("later")
    (mount.path / "papers/new").touch()
    assert [path.lstat().st_mtime_ns > times[1] for path in paths] == [True, True, False]


def test_statfs_describes_the_lower_disk(mount):
    upper, lower = os.statvfs(mount.path), os.statvfs(mount.store)
    assert upper.f_blocks * upper.f_frsize == pytest.approx(lower.f_blocks * lower.f_frsize, 0.02)
    assert 0 < upper.f_bavail <= upper.f_blocks
    assert upper.f_namemax == 255


def test_mistakes_get_the_usual_errors(mount):
    root = mount.path
    before = populate(root)
    for code, call, *paths in [
        (errno.ENOENT, os.stat, "missing"),
        (errno.EEXIST, os.mkdir, "papers"),
        (errno.EEXIST, os.link, "note", "soft"),
        (errno.ENOTEMPTY, os.rmdir, "papers"),
        (errno.ENOTEMPTY, os.rename, "papers/drafts", "papers"),
        (errno.EISDIR, os.unlink, "papers"),
        (errno.ENOTDIR, os.listdir, "note"),
        (errno.ENAMETOOLONG, os.mkdir, "x" * 256),
    ]:
        with pytest.raises(OSError) as caught:
            call(*(root / path for path in paths))
        assert caught.value.errno == code, (call, paths)
    assert snapshot(root) == before


@pytest.mark.timeout(240)
def test_this_project_compiles_in_the_mount(laptop, mount):
    source = mount.path / "source"
    shutil.copytree(REPO, source, symlinks=True, ignore=shutil.ignore_patterns("build*", ".*"))
    laptop.run("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug", cwd=source)
    laptop.run("cmake", "--build", "build", "--parallel", "2", cwd=source)
    built = snapshot(source)
    mount.remount()
    assert snapshot(source) == built
    assert (
        laptop.run(source / "build/bin/zia", "--version").stdout == laptop.zia("--version").stdout
    )
