"""Experiments on ZIA alone, which time something other than a command in the mount."""

import time

from bench.systems import Zia
from bench.trial import Sample, Trial
from rig.device import Argument

CACHE_SIZES_MIB = (32, 128, 256, 512, 1024, 2048)
SMALL_FILES, FILES_PER_DIRECTORY = 20_000, 20


def leave_and_return(trial: Trial, zia: Zia, label: str, directory: str) -> None:
    mount = zia.ziafs
    read_all = f"find {directory} -type f -exec cat {{}} +"
    trial.settle("mount")
    trial.shell(read_all)
    cached = mount.status()["cached_bytes"]
    zia.laptop.zia("lock")
    zia.laptop.zia("unlock")
    mount.wait_for("unlocked")
    status, before = mount.status(), zia.requests()
    trial.shell(read_all)
    reread = dict(zia.requests() - before)
    for phase, requests in (("securing", {}), ("restoring", reread)):
        seconds = status[f"{phase}_ms"] / 1000
        trial.record(Sample(f"{phase} {label}", trial.name, seconds, 0, requests, cached))


def departure(trial: Trial) -> None:
    zia = trial.system
    assert isinstance(zia, Zia)
    written = 0
    for size in sorted(set(map(zia.settings.scaled, CACHE_SIZES_MIB))):
        more = f"head -c {size - written}M /dev/zero | split -b 16M - large/{size}"
        trial.shell(f"mkdir -p large; {more}")
        written = size
        leave_and_return(trial, zia, f"{size} MiB", "large")
    count = zia.settings.scaled(SMALL_FILES)
    for number in range(count):
        directory = zia.path / f"small/{number // FILES_PER_DIRECTORY}"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / str(number)).write_bytes(bytes(3000))
    leave_and_return(trial, zia, f"{count} files", "small")


def upkeep(trial: Trial) -> None:
    zia = trial.system
    assert isinstance(zia, Zia)

    def time_command(name: str, *command: Argument) -> None:
        start = time.perf_counter()
        zia.laptop.run(*command)
        trial.record(Sample(name, trial.name, time.perf_counter() - start))

    zia.unmount()
    time_command("mount", *zia.ziafs.command)
    zia.ziafs.find_processes()
    time_command("status", "zia", "status")
    time.sleep(2)
    idle_s, cpu = max(2, zia.settings.scaled(20)), zia.cpu_seconds()
    time.sleep(idle_s)
    trial.record(Sample("CPU in 100 s idle", trial.name, (zia.cpu_seconds() - cpu) * 100 / idle_s))
