"""The kernel's freezer, which system sleep begins with, while programs wait on a locked mount."""

import errno
import os

import pytest

from rig import wait_until
from tests.ram.markers import Case

pytestmark = pytest.mark.timeout(300)

FREEZE = "sh -c 'echo freeze >/sys/power/state'"
CASES = (Case.mapped, Case.read_open)


@pytest.fixture
def guest(boot):
    """It goes as far as freezing all tasks, stays so for a second, and resumes."""
    guest = boot(kernel_options="suspend.pm_test_delay=1")
    guest.root.run("echo freezer >/sys/power/pm_test; echo 3000 >/sys/power/pm_freeze_timeout")
    guest.root.run("dbus-daemon --config-file=/etc/bus.conf --fork")
    guest.root.run(f"logind {FREEZE} >/run/logind 2>&1 &")
    guest.mount("sweep=off")
    wait_until(lambda: "inhibited" in guest.root.run("cat /run/logind"), "keyiod's delay lock", 30)
    for case in CASES:
        guest.work.transfer("read", guest.work.hold(case), case)
    guest.work.map(Case.mapped)
    return guest


def close_lid(guest):
    guest.root.run("kill -USR1 $! && wait $! || { cat /run/logind; dmesg | tail -n 60; false; }")
    assert "released" in guest.root.run("cat /run/logind")
    assert guest.root.run("cat /sys/power/suspend_stats/success") == "1\n"


def start_waiting(guest, starters):
    """The kernel queues some calls behind others, so ziafs does not see them all."""
    pids = []
    for start in starters:
        pids.append(start())
        asleep = f"grep -q '^State:.[SD]' /proc/{pids[-1]}/status"
        wait_until(lambda asleep=asleep: not guest.root.attempt(asleep)[0], "a call to wait")
    guest.wait_for_waiting(min(len(pids), 3))
    return pids


def test_sleep_with_programs_waiting(guest):
    work = guest.work
    next_fd = max(work.fds.values()) + 1
    guest.leave()
    fault, *calls = start_waiting(
        guest,
        [
            lambda: work.start_load(Case.mapped),
            lambda: work.start_read(Case.read_open),
            lambda: work.call("start", next_fd, "open", work.path(Case.read), os.O_RDONLY),
            lambda: work.call("start", 0, "stat", work.path(Case.patched)),
        ],
    )
    close_lid(guest)
    assert guest.status()["state"] == "locked"
    guest.come_back()
    assert work.finish(fault) == 0
    assert {work.finish(pid) for pid in calls} <= {0, errno.EINTR}
    work.whole_file("read", Case.read)


def test_sleep_is_a_departure(guest):
    """The token stays near, and a program is busy on the mount as the lid closes."""
    work = guest.work
    loader = work.call("repeat", 4096, "load", work.maps[Case.mapped], Case.mapped, 0, 4096)
    close_lid(guest)
    guest.wait_for("unlocked")
    assert guest.status()["departures"] == 1
    guest.user.run(f"kill {loader}")
    assert work.finish(loader) == -15
    work.whole_file("read", Case.read)


def test_without_logind_a_waiting_program_prevents_sleep(guest):
    """The control."""
    guest.leave()
    (fault,) = start_waiting(guest, [lambda: guest.work.start_load(Case.mapped)])
    assert guest.root.attempt(FREEZE)[0]
    assert guest.root.run("cat /sys/power/suspend_stats/failed_freeze") == "1\n"
    guest.come_back()
    assert guest.work.finish(fault) == 0
