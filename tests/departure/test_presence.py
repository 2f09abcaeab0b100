"""The mount follows the token, within its deadlines, and obeys a manual lock."""

import time

import pytest

from rig import kernel
from tests.departure.caller import Caller
from tests.departure.deadlines import GATE_S, LOCKED_S, RETURN_S

OPEN, READ = "fd = os.open('file', os.O_RDONLY)", "os.pread(fd, 100, 0)"


def assert_locks_in_time(mount, reader):
    time.sleep(GATE_S)
    reader.start(READ)
    mount.wait_for("locked", timeout=LOCKED_S)
    reader.assert_waiting()
    status = mount.status()
    assert (status["keys"], status["cached_bytes"], status["departures"]) == (0, 0, 1)


@pytest.fixture
def reader(mount, data):
    caller = Caller(mount, OPEN)
    assert caller.call(READ) == data[:100]
    status = mount.status()
    assert status["keys"] > 0 and status["cached_bytes"] > 0
    return caller


@pytest.mark.parametrize("absence_s", [0, 12], ids=["short", "long"])
def test_token_leaves_and_returns(token, mount, data, reader, absence_s):
    token.freeze()
    assert_locks_in_time(mount, reader)
    assert "token" in mount.status()["reason"]
    time.sleep(absence_s)
    token.thaw()
    assert reader.result(RETURN_S) == data[:100]


def test_token_ends_and_starts_again(token, mount, data, reader):
    token.keyd.kill()
    assert_locks_in_time(mount, reader)
    token.start()
    assert reader.result(RETURN_S) == data[:100]


def test_frozen_keyiod(laptop, mount, data, reader):
    laptop.keyiod.freeze()
    assert_locks_in_time(mount, reader)
    assert [each["state"] for each in laptop.status()["mounts"]] == ["locked"]
    laptop.keyiod.thaw()
    assert reader.result(RETURN_S) == data[:100]


def test_killed_keyiod(laptop, mount, data, reader):
    laptop.keyiod.kill()
    assert_locks_in_time(mount, reader)
    laptop.zia("unlock")
    assert reader.result(RETURN_S) == data[:100]


def test_a_token_that_misses_a_poll_locks_nothing(token, mount):
    token.freeze()
    time.sleep(1.2)
    token.thaw()
    time.sleep(GATE_S)
    assert (mount.state, mount.status()["departures"]) == ("unlocked", 0)


def test_a_mount_made_while_the_token_is_away_opens_when_it_comes(laptop, token, mount, data):
    mount.unmount()
    token.keyd.stop()
    assert "locked" in laptop.run(*mount.command).stderr
    assert kernel.mount_at(mount.path) and mount.state == "locked"
    count = laptop.spawn("wc", "-c", mount.path / "file")
    mount.wait_for_callers(1)
    token.start()
    assert count.communicate(timeout=RETURN_S)[0].split()[0] == str(len(data))


def test_a_manual_lock_holds_until_unlock(laptop, token, mount, data, reader):
    second, unmounted = laptop.mount(), laptop.init()
    laptop.zia("lock")
    assert (mount.state, second.state, laptop.status()["manual_lock"]) == ("locked", "locked", True)
    reader.start_waiting(READ)
    token.restart()
    laptop.keyiod.kill()
    laptop.start()
    assert laptop.mount(unmounted).state == "locked"
    assert not reader.answers(2 * RETURN_S)
    laptop.zia("unlock")
    assert reader.result(RETURN_S) == data[:100]
    second.wait_for("unlocked")


def test_unlock_cannot_replace_the_token(laptop, token, mount, data, reader):
    laptop.zia("lock")
    token.keyd.stop()
    time.sleep(GATE_S)
    assert laptop.zia("unlock", check=False).returncode == 3
    reader.start_waiting(READ)
    token.start()
    assert reader.result(RETURN_S) == data[:100]
