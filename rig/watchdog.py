"""Frees a process that is stuck in a FUSE request, which no signal or thread of its own can."""

import contextlib
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from rig.device import REPO
from rig.rig import end_processes_under, force_unmount_under


@contextlib.contextmanager
def watchdog(directory: Path, seconds: float) -> Iterator[None]:
    """Ends the mounts and processes of a rig if the block overruns, or its process dies."""
    command = [sys.executable, "-Sm", "rig.watchdog", str(directory), str(seconds)]
    start = time.monotonic()
    process = subprocess.Popen(command, cwd=REPO, stdin=subprocess.PIPE, start_new_session=True)
    try:
        yield
    finally:
        process.kill()
        process.communicate()
    if time.monotonic() - start > seconds:
        raise TimeoutError(f"not done after {seconds} s: the watchdog ended its mounts")


if __name__ == "__main__":
    select.select([sys.stdin], [], [], float(sys.argv[2]))
    force_unmount_under(Path(sys.argv[1]))
    end_processes_under(Path(sys.argv[1]))
