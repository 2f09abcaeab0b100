"""A ziafs mount."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rig import kernel, processes
from rig.device import Argument, Device
from rig.waiting import wait_until


class Mount:
    program: Argument = "mount.ziafs"

    def __init__(self, laptop: Device, store: Path, path: Path, options: tuple[str, ...]) -> None:
        self.laptop, self.store, self.path, self.options = laptop, store, path, options
        # The server and its guardian.
        self.pids: list[int] = []

    @property
    def command(self) -> list[Argument]:
        options = ["-o", ",".join(self.options)] if self.options else []
        return [self.program, self.store, self.path, *options]

    def mount(self) -> None:
        self.laptop.run(*self.command)
        self.find_processes()

    def find_processes(self) -> None:
        status = self.status()
        self.pids = [status["pid"], status["guardian_pid"]]

    def unmount(self, timeout: float = 30) -> None:
        """Unmounts as a user would, and waits for the mount's processes to end."""
        self.laptop.run("fusermount3", "-u", self.path)
        self.wait_for_exit(timeout)

    def remount(self) -> None:
        """Afterwards nothing is cached above the store."""
        self.unmount()
        self.mount()

    def wait_for_exit(self, timeout: float = 30) -> None:
        processes.wait_for_end(self.pids, timeout)
        self.pids = []

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.laptop.run("zia", "status", "--json", self.path).stdout))

    @property
    def state(self) -> str:
        return str(self.status()["state"])

    def requests(self, name: str) -> int:
        """How many FUSE requests of one kind, such as READ, the kernel has sent."""
        return int(self.status()["requests"].get(name, 0))

    def stored(self, path: Path) -> Path:
        """Where a path of the mount is in the store. The two have the same inode number."""
        if path == self.path:
            return self.store
        inode, directory = path.lstat().st_ino, self.stored(path.parent)
        return next(entry for entry in directory.iterdir() if entry.lstat().st_ino == inode)

    def wait_for(self, *states: str, timeout: float = 15) -> float:
        """Waits for any of the states, and returns the seconds that took."""
        return wait_until(lambda: self.state in states, " or ".join(states), timeout)

    def wait_for_callers(self, count: int) -> None:
        """Waits until the mount holds at least that many calls."""
        wait_until(lambda: self.status()["waiting"] >= count, f"{count} held calls")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """A departure without the wait for a lease: `zia lock`, and `zia unlock` afterwards."""
        self.laptop.run("zia", "lock")
        yield
        self.laptop.run("zia", "unlock")

    def close(self) -> None:
        """Ends the mount, whatever state it is in and whoever waits on it."""
        if entry := kernel.mount_at(self.path):
            kernel.force_unmount(entry)
        try:
            self.wait_for_exit(10)
        except TimeoutError:
            for pid in self.pids:
                processes.kill(pid)
