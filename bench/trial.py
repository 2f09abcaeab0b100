"""One run of one experiment on one system, and the samples that it takes."""

import re
import shlex
import subprocess
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

from bench.inputs import Inputs
from bench.systems import System


@dataclass(frozen=True)
class Sample:
    workload: str
    system: str
    seconds: float
    cpu_seconds: float = 0
    requests: dict[str, int] = field(default_factory=dict)
    cached_bytes: int = 0


@dataclass(frozen=True)
class Workload:
    """A shell command, run in the mount.

    In it, {N} is the number N times --scale, and @name is that attribute of Inputs.
    cold:    remount first; with "store", also drop the stored files from the page cache.
    needs:   earlier workloads, which are run without a sample if they were not chosen.
    setup:   a command to run before, untimed.
    seconds: for a program that runs for a fixed time, gives seconds from what it printed.
    """

    name: str
    command: str
    cold: Literal["", "mount", "store"] = ""
    needs: tuple[str, ...] = ()
    setup: str = ""
    seconds: Callable[[str], float] | None = None


@dataclass(frozen=True)
class Trial:
    name: str
    system: System
    inputs: Inputs
    chosen: Collection[str]
    record: Callable[[Sample], None]

    def expand(self, command: str) -> str:
        scaled = self.system.settings.scaled
        command = re.sub(r"\{(\d+)\}", lambda number: str(scaled(int(number[1]))), command)
        return re.sub(
            r"@(\w+)", lambda name: shlex.quote(str(getattr(self.inputs, name[1]))), command
        )

    def shell(self, command: str, keep_output: bool = False) -> str:
        stdout = subprocess.PIPE if keep_output else subprocess.DEVNULL
        return self.system.device.run(
            "bash", "-euo", "pipefail", "-c", command, cwd=self.system.path, stdout=stdout
        ).stdout

    def settle(self, cold: str = "") -> None:
        """Leaves no writeback of earlier work to run beside the next timing."""
        if cold:
            self.system.unmount()
        self.system.device.run("sync", "--file-system", self.system.store)
        if cold == "store":
            self.system.evict_store()
        if cold:
            self.system.mount()

    def measure(self, workload: Workload) -> Sample:
        command = self.expand(workload.command)
        self.shell(self.expand(workload.setup))
        self.settle(workload.cold)
        requests, cpu = self.system.requests(), self.system.cpu_seconds()
        start = time.perf_counter()
        output = self.shell(command, keep_output=bool(workload.seconds))
        elapsed = time.perf_counter() - start
        cpu = self.system.cpu_seconds() - cpu
        requests = self.system.requests() - requests
        seconds = workload.seconds(output) if workload.seconds else elapsed
        return Sample(workload.name, self.name, seconds, cpu * seconds / elapsed, dict(requests))

    def run(self, workloads: tuple[Workload, ...]) -> None:
        needed = set(self.chosen)
        for workload in reversed(workloads):
            if workload.name in needed:
                needed.update(workload.needs)
        for workload in workloads:
            if workload.name in needed:
                sample = self.measure(workload)
                if workload.name in self.chosen:
                    self.record(sample)


@dataclass(frozen=True)
class Experiment:
    """Workloads that run in turn on one volume, or a procedure that takes its own samples."""

    name: str
    title: str
    systems: tuple[str, ...]
    workloads: tuple[Workload, ...] = ()
    procedure: Callable[[Trial], None] | None = None
