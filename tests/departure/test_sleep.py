"""Sleep is a departure."""

import pytest

from rig import Device, Laptop, processes, wait_until
from tests.departure.caller import Caller
from tests.departure.deadlines import RETURN_S
from tests.logind import Logind


@pytest.fixture
def logind(rig):
    mock = Logind(rig.device(Device))
    yield mock
    mock.bus.close()


@pytest.fixture
def laptop(rig, token, logind):
    device = rig.device(Laptop)
    device.env["DBUS_SYSTEM_BUS_ADDRESS"] = logind.address
    device.start()
    device.pair(token)
    return device


def test_every_mount_is_locked_before_each_sleep(logind, laptop, mount, data):
    mounts = [mount, laptop.mount()]
    caller = Caller(mount, "fd = os.open('file', os.O_RDONLY)")
    for _ in range(2):
        logind.sleep()
        assert [(each.state, each.status()["keys"]) for each in mounts] == [("locked", 0)] * 2
        assert "sleep" in mount.status()["reason"]
        logind.resume()
        caller.start("os.pread(fd, 100, 0)")
        assert caller.result(RETURN_S) == data[:100]


@pytest.mark.parametrize("call", ["m[:100]", "os.pread(fd, 100, 0)"], ids=["page fault", "read"])
def test_a_waiting_program_does_not_keep_the_machine_awake(logind, token, mount, data, call):
    """The kernel can freeze a stopped program, and not one that is inside a FUSE request."""
    caller = Caller(mount, "fd = os.open('file', os.O_RDWR); m = mmap.mmap(fd, 0)")
    token.freeze()
    mount.wait_for("locked")
    caller.start_waiting(call)
    logind.sleep()
    assert mount.status()["waiting"] == 0
    wait_until(lambda: processes.state(caller.process.pid) == "T", "the caller to stop", 1)
    logind.resume()
    mount.wait_for_callers(1)
    caller.assert_waiting()
    token.thaw()
    assert caller.result(RETURN_S) == data[:100]


def test_a_manual_lock_outlasts_sleep(logind, laptop, mount):
    caller = Caller(mount)
    with mount.locked():
        logind.sleep()
        logind.resume()
        caller.start("os.listdir()")
        assert not caller.answers(2 * RETURN_S)
    assert caller.result() == []
