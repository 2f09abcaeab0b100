"""Changes to a stored file give EIO and a log line, never wrong bytes; fsck salvages the rest."""

import errno
import os
import random

import pytest

from tests.reference.store import BLOCK, HEADER, PAGE
from tests.repair.helpers import (
    SIZE,
    block_range,
    data,
    flip,
    overwrite,
    page,
    without_blocks,
)

PAGES = 6
STORED_SIZE = PAGES * PAGE + (SIZE + HEADER) % BLOCK

# Each case is the harm, given the stored file and another, and what a repair makes of the content.


def flips():
    """Every field of the first, a middle and the last page, and places at random."""
    fields = [0, 15, 16, 31, 32, 4055, 4056, 4057, 4058, 4063, 4064, 4068, 4079, 4080, 4095]
    offsets = [number * PAGE + field for number in (0, 2, PAGES - 1) for field in fields]
    for offset in offsets + random.Random(0).sample(range(PAGES * PAGE), 20):
        lost = [] if offset < HEADER else [offset // PAGE]
        yield (
            lambda path, _, at=offset: flip(path, at, at % 8),
            lambda content, lost=lost: without_blocks(content, *lost),
        )


def swaps_within():
    def swap(path, a, b):
        first, second = page(path, a), page(path, b)
        overwrite(path, a * PAGE, second)
        overwrite(path, b * PAGE, first)

    for a, b in [(1, 2), (1, 4), (3, 5), (4, 5), (0, 1), (0, 5)]:
        yield (
            lambda path, _, a=a, b=b: swap(path, a, b),
            lambda content, a=a, b=b: without_blocks(content, a, b) if a else bytes(SIZE),
        )


def swaps_between():
    """The first page brings its header, and so makes the file a damaged copy of the other."""
    other_file = without_blocks(data("control"), *range(1, PAGES))
    for number in range(PAGES):
        yield (
            lambda path, other, n=number: overwrite(path, n * PAGE, page(other, n)),
            lambda content, n=number: without_blocks(content, n) if n else other_file,
        )


def cuts():
    edges = {number * PAGE + step for number in range(PAGES + 1) for step in (-1, 0, 1, 1032)}
    lengths = edges | {HEADER, STORED_SIZE - 1, *random.Random(0).sample(range(STORED_SIZE), 10)}
    for length in sorted(each for each in lengths if 0 < each < STORED_SIZE):
        left = block_range(length // PAGE)[0]
        yield (
            lambda path, _, length=length: os.truncate(path, length),
            lambda content, left=left: content[:left],
        )


def additions():
    for extra in (b"\0", bytes(3 * PAGE), data("extra", PAGE)):
        yield (lambda path, _, extra=extra: overwrite(path, STORED_SIZE, extra), bytes)


def zeroed_blocks():
    for number in range(PAGES):
        yield (
            lambda path, _, n=number: overwrite(path, n * PAGE, bytes(PAGE)),
            lambda content, n=number: without_blocks(content, n) if n else bytes(SIZE),
        )


def assert_refused(path, content):
    """Each piece is right or EIO, and reading it all is EIO."""
    try:
        with path.open("rb", buffering=0) as file:
            for offset in range(0, len(content), PAGE):
                try:
                    piece = os.pread(file.fileno(), PAGE, offset)
                except OSError as error:
                    assert error.errno == errno.EIO
                else:
                    assert content[offset:].startswith(piece)
            file.read()
    except OSError as error:
        assert error.errno == errno.EIO
    else:
        pytest.fail(f"{path.name} was read to its end")


@pytest.mark.parametrize(
    "kind", [flips, swaps_within, swaps_between, cuts, additions, zeroed_blocks]
)
def test_harm_is_refused_found_and_repaired(scene, kind):
    cases = {f"case{number}": case for number, case in enumerate(kind())}
    for name in [*cases, "control"]:
        (scene.top / name).write_bytes(data(name))
    scene.mount.unmount()
    stored = {name.decode(): path for name, path in scene.reader.list(scene.store).items()}
    assert stored["control"].stat().st_size == STORED_SIZE
    scene.assert_sound()

    for name, (harm, _) in cases.items():
        harm(stored[name], stored["control"])
    scene.mount.mount()
    assert (scene.top / "control").read_bytes() == data("control")
    assert "tampered" not in scene.laptop.log()
    for name in cases:
        assert_refused(scene.top / name, data(name))
    assert stored["case0"].name in scene.laptop.log()
    scene.mount.unmount()

    assert scene.faults() == {(name, stored[name].name) for name in cases}
    scene.repair()
    scene.mount.mount()
    for name, (_, salvaged) in cases.items():
        assert (scene.top / name).read_bytes() == salvaged(data(name)), name


def test_salvage_tells_the_ranges_and_keeps_the_rest(scene):
    file, twin = scene.top / "file", scene.top / "dir/twin"
    file.write_bytes(data(0))
    twin.parent.mkdir()
    os.link(file, twin)
    os.setxattr(file, "user.colour", b"green")
    file.chmod(0o4550)
    scene.mount.unmount()
    for number in (1, 2, 4):
        flip(scene.stored("file"), number * PAGE)
    os.utime(scene.stored("file"), ns=(10**18, 10**18 + 1))

    report = scene.fsck("--repair").stdout
    for first, last in ((1, 2), (4, 4)):
        line = f"lost: bytes {block_range(first)[0]} to {block_range(last)[1] - 1}\n"
        assert report.count(line) == 1
    assert "note: /dir/twin: this is another name" in report
    scene.mount.mount()
    info = twin.stat()
    assert (info.st_mode & 0o7777, info.st_nlink) == (0o4550, 2)
    assert (info.st_atime_ns, info.st_mtime_ns) == (10**18, 10**18 + 1)
    assert os.getxattr(twin, "user.colour") == b"green"
    assert file.read_bytes() == twin.read_bytes() == without_blocks(data(0), 1, 2, 4)


@pytest.mark.parametrize("place", ["middle", "end"])
def test_a_huge_sparse_file_stays_sparse(scene, place):
    size, middle = 1 << 40, 1 << 39
    with (scene.top / "image").open("wb") as file:
        for offset in (0, middle, size - SIZE):
            os.pwrite(file.fileno(), data(offset), offset)
    scene.mount.unmount()
    assert "MiB read: 0," in scene.assert_sound()

    stored = scene.stored("image")
    number = ((middle + BLOCK if place == "middle" else size) + HEADER) // BLOCK
    flip(stored, number * PAGE)
    assert scene.fsck().returncode == 1
    assert scene.fsck("--repair").returncode == 0
    scene.assert_sound()
    assert int(scene.laptop.run("du", "-sk", scene.store).stdout.split()[0]) < 1024
    scene.mount.mount()
    start, end = block_range(number, size)
    with (scene.top / "image").open("rb") as file:
        assert os.fstat(file.fileno()).st_size == size
        for offset in (0, middle, size - SIZE):
            left = bytes(0 if start <= at < end else b for at, b in enumerate(data(offset), offset))
            assert os.pread(file.fileno(), SIZE, offset) == left
