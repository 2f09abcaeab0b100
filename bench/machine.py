"""What the figures were taken on."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from rig import BIN


def output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def newest_gocryptfs() -> str:
    """Goes by the date of the build, because some builds do not know their version."""
    found = filter(None, (shutil.which("gocryptfs", path=each) for each in os.get_exec_path()))
    return max(
        found,
        key=lambda program: re.findall(r"\d{4}-\d\d-\d\d", output(program, "-version")),
        default="gocryptfs",
    )


def describe(scratch: Path, gocryptfs: str, systems: set[str]) -> dict[str, str]:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    versions: dict[str, tuple[str | Path, str]] = {
        "bindfs": ("bindfs", "--version"),
        "gocryptfs": (gocryptfs, "-version"),
        "securefs": ("securefs", "version"),
        "zia": (BIN / "zia", "--version"),
    }
    return {
        "processor": f"{os.cpu_count()} x {models[0] if models else platform.machine()}",
        "memory": f"{memory / 2**30:.0f} GiB",
        "kernel": platform.release(),
        "lower file system": output("findmnt", "-no", "FSTYPE", "--target", scratch),
        **{name: output(*versions[name]).split("\n")[0] for name in versions if name in systems},
    }
