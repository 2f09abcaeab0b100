"""Many files, under a limit of 1,024 descriptors. scripts/conformance runs these."""

import os
import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(1800)

FILES = int(os.environ.get("ZIA_WALKED_FILES", 50_000))
MIB_PER_MILLION = 300


def peak_mib(mount):
    status = Path(f"/proc/{mount.pids[0]}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) / 1024


def fill(directory, count):
    directory.mkdir()
    names = [f"file-{number:06}.txt" for number in range(count)]
    for name in names:
        os.mknod(f"{directory}/{name}")
    return names


def test_a_hundred_thousand_files_in_a_directory(laptop, mount):
    names = fill(mount.path / "big", 100_000)
    mount.remount()
    assert sorted(os.listdir(mount.path / "big")) == names
    laptop.run("rm", "-r", mount.path / "big")
    assert os.listdir(mount.path) == []


def test_memory_after_a_walk(laptop, mount):
    """With fewer than a million files, what they add to the idle server is scaled up."""
    for number in range(FILES // 100):
        fill(mount.path / str(number), 100)
    mount.remount()
    idle = peak_mib(mount)
    assert laptop.run("find", mount.path, "-type", "f", "-printf", "%s").stdout == "0" * FILES
    peak = peak_mib(mount)
    print(f"{FILES} files walked: the server's peak is {peak:.0f} MiB, {idle:.0f} MiB when idle")
    assert idle + (peak - idle) * 1_000_000 / FILES <= MIB_PER_MILLION
