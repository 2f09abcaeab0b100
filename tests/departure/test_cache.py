"""The page cache is encrypted in place, comes back warm, and is bounded."""

import ctypes
import mmap
import os

from rig import wait_until

MIB = 1 << 20


def make_files(root):
    sizes = [1, 4095, 4096, 4097, 3 * MIB + 5, *range(100, 30_000, 700)]
    files = {root / f"dir{size % 3}" / str(size): os.urandom(size) for size in sizes}
    for path, content in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    return files


def reads_needed(mount, files):
    before = mount.requests("READ")
    for path, content in files.items():
        assert path.read_bytes() == content
    return mount.requests("READ") - before


def evictions():
    with open("/proc/vmstat") as counters:
        return [line for line in counters if line.startswith(("pgsteal_file", "drop_pagecache"))]


def resident_bytes(path):
    """Asks the kernel, and not ziafs, how much of a file is in the page cache."""
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        pages = ctypes.create_string_buffer(-(-len(mapping) // mmap.PAGESIZE))
        start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapping)))
        assert ctypes.CDLL(None).mincore(start, ctypes.c_size_t(len(mapping)), pages) == 0
    return sum(page & 1 for page in pages.raw) * mmap.PAGESIZE


def test_closed_files_come_back_without_a_read(mount):
    files = make_files(mount.path)
    mount.remount()
    assert reads_needed(mount, files) > 0
    undisturbed = 0
    while undisturbed < 3:
        before = evictions()
        reads_needed(mount, files)
        with mount.locked():
            status = mount.status()
        reads = reads_needed(mount, files)
        assert status["cached_bytes"] == 0
        # A round in which the kernel itself evicted pages shows nothing.
        if evictions() == before:
            undisturbed += 1
            assert status["sealed_bytes"] >= sum(map(len, files.values()))
            assert reads == 0
    mount.wait_for("unlocked")
    assert mount.status()["sealed_bytes"] == 0


def test_files_that_were_only_written_come_back_right(mount):
    files = make_files(mount.path)
    with mount.locked():
        assert mount.status()["sealed_bytes"] >= 3 * MIB
    assert {path: path.read_bytes() for path in files} == files


def test_a_file_changed_right_after_the_return_keeps_the_change(laptop, mount):
    files = make_files(mount.path)
    reads_needed(mount, files)
    change = "for f; do truncate -s 50 $f; echo more >>$f; done"
    with mount.locked():
        writer = laptop.spawn("sh", "-ec", change, "sh", *files)
        mount.wait_for_callers(1)
    assert writer.wait() == 0
    mount.wait_for("unlocked")
    for path, content in files.items():
        assert path.read_bytes() == content[:50].ljust(50, b"\0") + b"more\n"


def test_the_cache_option_bounds_the_plaintext(laptop):
    content = os.urandom(4 * MIB)

    def fill(mount):
        paths = [mount.path / str(number) for number in range(12)]
        for path in paths:
            path.write_bytes(content)
        assert all(path.read_bytes() == content for path in paths)
        return paths

    assert sum(map(resident_bytes, fill(laptop.mount()))) == 48 * MIB
    mount = laptop.mount(None, "cache=16")
    paths = fill(mount)
    wait_until(lambda: sum(map(resident_bytes, paths)) <= 16 * MIB, "the cache to shrink")
    assert mount.status()["cached_bytes"] <= 16 * MIB


def test_the_bound_holds_for_one_open_file(laptop):
    mount = laptop.mount(None, "cache=16")
    content = os.urandom(48 * MIB)
    with open(mount.path / "large", "w+b") as file:
        file.write(content)
        file.seek(0)
        assert file.read() == content
        wait_until(lambda: resident_bytes(file.name) <= 16 * MIB, "the cache to shrink")
