"""Other people's test programs. scripts/conformance runs these."""

import os
import re

import pytest

from rig import REPO
from tests.complete.calls import outcome
from tests.departure.soak_work import FSX_SETTINGS

pytestmark = pytest.mark.timeout(900)

TOOLS = REPO / ".tools/bin"
PJDFSTEST_SETTINGS = """
[features]
posix_fallocate = {}
rename_ctime = {}
utime_now = {}
utimensat = {}
[settings]
naptime = 0.02
allow_remount = false
expected_failures = []
[dummy_auth]
entries = [["nobody", "nogroup"], ["daemon", "daemon"]]
"""
# Those of its file-system class that work on files in the given directory.
STRESSORS = (
    "access chdir chmod chown copy-file dentry dir dirdeep dirmany dnotify fallocate fcntl "
    "filename flock fpunch fsize hdd inotify lease link locka lockf lockofd mknod open rename "
    "symlink sync-file touch utime xattr"
)


def test_pjdfstest_passes_whatever_it_passes_on_the_lower_file_system(laptop):
    def run(directory):
        directory.chmod(0o755)
        options = ["-c", settings, "-p", directory, "-s", "/dev/shm"]
        output = laptop.run(TOOLS / "pjdfstest", *options, check=False).stdout
        return set(re.findall(r"^(\S+) +ok$", output, re.MULTILINE)), output

    settings = laptop.home / "pjdfstest.toml"
    settings.write_text(PJDFSTEST_SETTINGS)
    laptop.home.chmod(0o755)
    lower, _ = run(laptop.directory("plain"))
    ours, output = run(laptop.mount(None, "allow_other", "dev", "suid").path)
    print(f"pjdfstest: {len(lower)} cases pass on the lower file system, {len(ours)} on ziafs")
    assert len(lower) > 300
    # That case skips itself on any FUSE mount, as libc does not know its LINK_MAX: see below.
    assert re.search(r"(?m)^link::link_count_max +skipped$", output)
    assert lower - ours <= {"link::link_count_max"}, re.sub(r"(?m)^\S+ +ok\n", "", output)


def test_as_many_links_as_on_the_lower_file_system(laptop, mount):
    def link_all(root):
        (root / "0").touch()
        errors = {outcome(os.link, root / "0", root / str(n)) for n in range(1, 65_002)}
        return errors, (root / "0").stat().st_nlink

    assert link_all(mount.path) == link_all(laptop.directory("plain"))


@pytest.mark.parametrize("first_seed", [1, 101])
def test_fsx_half_a_million_operations(laptop, first_seed):
    # One operation in five syncs, which is too slow on a disk.
    memory = laptop.directory("memory")
    laptop.run("mount", "-t", "tmpfs", "-o", "size=64M", "none", memory)
    mount = laptop.mount(laptop.init(memory / "store"))
    settings = laptop.home / "fsx.toml"
    settings.write_text(FSX_SETTINGS.replace("1048576", "131072"))
    # In short runs, because fsx never unmaps what it has mapped for reading, and slows to a crawl.
    for seed in range(first_seed, first_seed + 100):
        options = ["-f", settings, "-N", "5000", "-S", str(seed), "-P", laptop.home]
        assert "A-OK" in laptop.run(TOOLS / "fsx", *options, mount.path / "file").stdout


@pytest.mark.parametrize("stressor", STRESSORS.split())
def test_stress_ng(laptop, mount, stressor):
    options = [f"--{stressor}", "2", "--timeout", "1", "--verify", "--temp-path", mount.path]
    laptop.run("stress-ng", *options)
    assert mount.requests("LOOKUP") > 0
    assert "damaged" not in laptop.log()
    mount.remount()
