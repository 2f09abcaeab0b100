"""What /proc says about daemons, which are nobody's children once they have detached."""

import contextlib
import os
import signal
from pathlib import Path


def state(pid: int) -> str:
    """The scheduler's letter for a process: R, S, D, T or Z, or X once it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def alive(pid: int) -> bool:
    return state(pid) not in "ZX"


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    """Signals a process that may have ended already."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def started_under(directory: Path) -> list[int]:
    """The live processes whose ZIA_HOME is in the directory. Only root sees the daemons."""
    mark = b"\0ZIA_HOME=" + bytes(directory) + b"/"
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark in b"\0" + (entry / "environ").read_bytes().replace(b"\0", b"/\0"):
                found.append(int(entry.name))
    return found
