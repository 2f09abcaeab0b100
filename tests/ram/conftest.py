"""Boots guests for the prove_*.py files, which scripts/ram-test runs."""

import contextlib
import subprocess

import pytest

from tests.ram import initramfs
from tests.ram.cable import Cable
from tests.ram.laptop import GuestLaptop
from tests.ram.machine import Machine, Port
from tests.ram.report import Report
from tests.ram.workload import Workload

REPORT = pytest.StashKey()


def pytest_terminal_summary(terminalreporter, config):
    if REPORT in config.stash:
        terminalreporter.section("pages and keys found in RAM")
        for line in config.stash[REPORT].lines():
            terminalreporter.line(line)


@pytest.fixture(scope="session")
def report(pytestconfig):
    return pytestconfig.stash.setdefault(REPORT, Report())


@pytest.fixture(scope="session")
def guest_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("guest")
    initramfs.build(directory)
    return directory


@pytest.fixture
def disk(laptop, mount, guest_files):
    """An ext4 image with a store in it. Without a journal, debugfs sees all that is synced."""
    with contextlib.closing(Port()) as port:
        calls = subprocess.Popen([guest_files / "calls"], stdin=port.far, stdout=port.far)
        Workload(port, mount.path).prepare()
    calls.wait()
    mount.unmount()
    home, image = laptop.directory("guest"), laptop.home / "disk"
    mount.store.rename(home / "store")
    laptop.run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", home, image, "2G")
    return image


@pytest.fixture
def boot(rig, token, disk, guest_files, report):
    """Starts a guest whose network leads to the token."""
    relay = rig.relay(token)

    def show_logs(machine):
        if machine.qemu.poll() is None:
            print(machine.root.attempt("cat /home/zia/state/*.log")[1])
        print(machine.console.read_text(errors="replace"))

    def start(kernel_options=""):
        cable = Cable(int(relay.address.rpartition(":")[2]))
        cleanup.callback(cable.close)
        machine = Machine(guest_files / "initramfs", disk, cable, kernel_options)
        cleanup.callback(machine.close)
        cleanup.callback(show_logs, machine)
        machine.wait_for_boot()
        return GuestLaptop(machine, token, relay, report)

    with contextlib.ExitStack() as cleanup:
        yield start
