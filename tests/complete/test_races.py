"""Threads that race each other get only the errors that a race explains, and lose nothing."""

import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.complete import calls
from tests.mount.trees import snapshot

pytestmark = pytest.mark.concurrent

THREADS, SECONDS = 6, 2
EXPLAINED = {"ENOENT", "EEXIST", "ENOTEMPTY"}


def race(work, meanwhile=lambda: None):
    """Each thread runs its own generator, work(number), step by step."""

    def run(number):
        for _ in work(number):
            if time.monotonic() > deadline:
                return

    deadline = time.monotonic() + SECONDS
    with ThreadPoolExecutor(THREADS) as pool:
        results = pool.map(run, range(THREADS))
        meanwhile()
        list(results)


def use(path, choose):
    """Whoever writes, each byte is zero or follows from its offset."""
    pattern = bytes(range(1, 252)) * 200
    fd = os.open(path, os.O_RDWR | os.O_CREAT)
    try:
        start = choose(range(30_000))
        os.pwrite(fd, pattern[start : start + 9000], start)
        os.ftruncate(fd, choose(range(40_000)))
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        found = os.pread(fd, 5000, start)
        assert all(byte in (0, due) for byte, due in zip(found, pattern[start:], strict=False))
    finally:
        os.close(fd)


@pytest.mark.parametrize("departures", [0, 3])
def test_names_and_contents(mount, departures):
    directories = [mount.path / name for name in "xyz"]

    def work(number):
        choose = random.Random(number).choice
        while True:
            here, there = choose(directories), choose(directories)
            old, new = (each / choose(["a", "b", "L" * 200]) for each in (here, there))
            action = choose(
                [
                    (use, old, choose),
                    (use, old, choose),
                    (os.stat, old),
                    (os.link, old, new),
                    (os.unlink, old),
                    (calls.rename, old, new, choose([0, calls.EXCHANGE])),
                    (calls.rename, here, there, choose([0, calls.EXCHANGE])),
                    (os.mkdir, here),
                    (os.rmdir, here),
                    (os.listdir, here),
                ]
            )
            result = calls.outcome(*action)
            assert not isinstance(result, str) or result in EXPLAINED, action
            yield

    def depart():
        for _ in range(departures):
            time.sleep(SECONDS / 8)
            with mount.locked():
                pass

    race(work, depart)
    before = snapshot(mount.path)
    mount.remount()
    assert snapshot(mount.path) == before
    for path in mount.path.iterdir():
        shutil.rmtree(path)
    assert len(os.listdir(mount.store)) == 3, "the settings, zia.meta and a keyfile"


def test_writers_that_share_blocks(mount):
    stripe, appended, last = 1000, [0] * THREADS, [b""] * THREADS

    def work(number):
        with open(mount.path / "log", "ab", 0) as log, open(mount.path / "table", "r+b") as table:
            while True:
                appended[number] += log.write(bytes([number]) * stripe)
                last[number] = os.urandom(stripe)
                os.pwrite(table.fileno(), last[number], number * stripe)
                os.posix_fadvise(table.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                assert os.pread(table.fileno(), stripe, number * stripe) == last[number]
                yield

    (mount.path / "table").touch()
    race(work)
    mount.remount()
    log = (mount.path / "log").read_bytes()
    assert [log.count(bytes([number]) * stripe) * stripe for number in range(THREADS)] == appended
    assert (mount.path / "table").read_bytes() == b"".join(last)
