"""The file systems that are compared. Each object is one new, empty volume."""

import os
import time
from collections import Counter
from pathlib import Path

from bench.settings import Settings
from rig import BIN, Device, Mount, Rig, kernel, wait_until
from rig.device import Argument, Daemon

PAPER_ROUND_TRIP_S = 0.014
# After an unmount, ZIA's guardian sweeps all free memory before it ends.
SWEEP_TIMEOUT_S = 600


def cpu_seconds(pid: int) -> float:
    """Reads the clock that clock_getcpuclockid(3) names, which counts ended threads too."""
    return time.clock_gettime((~pid << 3) | 2)


class System:
    """The plain directory, and what the others override."""

    # So slow that it gets one run, and no warm-up.
    runs_once = False

    def __init__(self, rig: Rig, settings: Settings) -> None:
        self.settings = settings
        self.device = rig.device(Device)
        self.store = self.path = self.device.directory("store")

    def mount(self) -> None:
        pass

    def unmount(self) -> None:
        """Returns once its processes have ended, so that they disturb no timing."""

    def pids(self) -> list[int]:
        return []

    def requests(self) -> Counter[str]:
        """The FUSE requests served so far, if it says."""
        return Counter()

    def cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, self.pids()))

    def evict_store(self) -> None:
        """Drops the stored files' pages, which must be clean, and no one else's."""
        for directory, _, names in os.walk(self.store):
            for path in (Path(directory, name) for name in names):
                if path.is_file() and not path.is_symlink():
                    with path.open("rb") as file:
                        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Overlay(System):
    """A FUSE program that serves in the foreground."""

    def __init__(self, rig: Rig, settings: Settings, *command: Argument) -> None:
        super().__init__(rig, settings)
        self.command = command
        self.path = self.device.directory("mnt")
        (self.device.home / "secret").write_text("for a volume that holds nothing of worth\n")

    def mount(self) -> None:
        self.daemon = Daemon(self.device, *self.command, self.store, self.path)
        wait_until(lambda: kernel.mount_at(self.path), f"{self.command[0]} to mount", 60)
        self.path.stat()

    def unmount(self) -> None:
        self.device.run("fusermount3", "-u", self.path)
        self.daemon.process.wait()

    def pids(self) -> list[int]:
        return [self.daemon.pid]


class Bindfs(Overlay):
    def __init__(self, rig: Rig, settings: Settings) -> None:
        super().__init__(rig, settings, "bindfs", "-f", "--no-allow-other")


class Gocryptfs(Overlay):
    def __init__(self, rig: Rig, settings: Settings) -> None:
        common = (settings.gocryptfs, "-q", "-passfile", "secret")
        super().__init__(rig, settings, *common, "-fg", "-kernel_cache", "-noprealloc")
        self.device.run(*common, "-init", "-scryptn", "10", self.store)


class Securefs(Overlay):
    def __init__(self, rig: Rig, settings: Settings) -> None:
        super().__init__(rig, settings, "securefs", "mount", "--keyfile", "secret")
        self.device.run("securefs", "create", "--keyfile", "secret", "--rounds", "1", self.store)


class Zia(System):
    round_trip_s = 0.0

    def __init__(self, rig: Rig, settings: Settings) -> None:
        self.settings = settings
        token = rig.token()
        relay = rig.relay(token) if self.round_trip_s else None
        self.device = self.laptop = rig.laptop(token, relay)
        if relay:
            relay.delay = self.round_trip_s / 2
        self.store, self.path = self.laptop.init(), self.laptop.directory("mnt")
        self.ziafs = Mount(self.laptop, self.store, self.path, settings.zia_options)

    def mount(self) -> None:
        self.ziafs.mount()

    def unmount(self) -> None:
        self.ziafs.unmount(SWEEP_TIMEOUT_S)

    def pids(self) -> list[int]:
        return [*self.ziafs.pids, self.laptop.keyiod.pid]

    def requests(self) -> Counter[str]:
        return Counter(self.ziafs.status()["requests"])


class DistantZia(Zia):
    round_trip_s = PAPER_ROUND_TRIP_S


class UncachedZia(DistantZia):
    runs_once = True

    def __init__(self, rig: Rig, settings: Settings) -> None:
        super().__init__(rig, settings)
        self.ziafs.program = BIN.parent / "bench/ziafs-npc"


SYSTEMS: dict[str, type[System]] = {
    "plain": System,
    "bindfs": Bindfs,
    "gocryptfs": Gocryptfs,
    "securefs": Securefs,
    "zia": Zia,
    "zia-14ms": DistantZia,
    "zia-npc": UncachedZia,
}
PEERS = ("gocryptfs", "securefs")
