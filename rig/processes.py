"""What /proc says about daemons, which are nobody's children once they have detached."""

import contextlib
import os
import signal
from pathlib import Path

from rig.waiting import wait_until


def state(pid: int) -> str:
    """The scheduler's letter for a process: R, S, D, T or Z, or X once it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def alive(pid: int) -> bool:
    return state(pid) not in "ZX"


def wait_for_end(pids: list[int], timeout: float) -> None:
    wait_until(lambda: not any(map(alive, pids)), f"processes {pids} to end", timeout)


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    """Signals a process that may have ended already."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def end(pid: int, number: int, group: bool = False) -> None:
    """Sends a signal that a stopped process acts on too.

    Only a stopped one gets SIGCONT, which would cancel LeakSanitizer's stop of one that is exiting.
    """
    for each in (number, signal.SIGCONT) if state(pid) == "T" else (number,):
        kill(-pid if group else pid, each)


def started_under(directory: Path) -> list[int]:
    """The live processes whose ZIA_HOME is in the directory. Only root sees the daemons."""
    mark = b"\0ZIA_HOME=" + bytes(directory) + b"/"
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark in b"\0" + (entry / "environ").read_bytes().replace(b"\0", b"/\0"):
                found.append(int(entry.name))
    return found
