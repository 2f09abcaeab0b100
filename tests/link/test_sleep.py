"""keyiod's part in system sleep. logind is python-dbusmock's, on a private bus."""

import errno
import sys

import dbus
import pytest

from rig import Device, Laptop, wait_until
from rig.device import Daemon
from tests.link.helpers import Client, Presence, error_of, new_ids, now, watcher
from tests.link.thief import memory_of, possible_keys, read_recording
from tests.logind import MANAGER, NAME, Logind
from tests.reference import state

INHIBITOR = [("sleep", "delay")]


@pytest.fixture
def host(rig):
    return rig.device(Device)


@pytest.fixture
def logind(host):
    mock = Logind(host)
    yield mock
    mock.bus.close()


@pytest.fixture
def relay(rig, token):
    return rig.relay(token)


@pytest.fixture
def laptop(rig, token, relay, logind):
    device = rig.device(Laptop)
    device.env["DBUS_SYSTEM_BUS_ADDRESS"] = logind.address
    device.start()
    device.pair(token, relay.address)
    wait_until(lambda: logind.inhibitors() == INHIBITOR, "an inhibitor")
    return device


def test_sleep_waits_for_every_watcher_and_leaves_no_session(logind, relay, laptop):
    watches, client = [watcher(laptop), watcher(laptop)], Client(laptop)
    ((peer, _),) = state.read_pairings(laptop.home)[1]

    def opens_recording():
        guesses = possible_keys(memory_of(laptop.keyiod.pid))
        return bool(read_recording([each.data for each in relay.recorded], peer.secret, guesses))

    client.fresh(new_ids(1))
    assert opens_recording()
    for first_sleep in (True, False):
        watches[0].call("ready")
        logind.announce(True)
        assert [each.next_other_than(Presence.HERE) for each in watches] == [Presence.SLEEP] * 2
        assert error_of(client.fresh, new_ids(1)) == errno.ENOTCONN
        for each in reversed(watches):
            client.status()
            assert logind.inhibitors() == INHIBITOR
            each.call("ready")
        wait_until(lambda: not logind.inhibitors(), "leave to sleep", 2)
        assert not (first_sleep and opens_recording())

        logind.resume()
        assert [each.verdict() for each in watches] == [Presence.HERE] * 2
        wait_until(lambda: logind.inhibitors() == INHIBITOR, "a new inhibitor")


def test_a_stuck_watcher_and_a_lost_resume(logind, laptop):
    watch = watcher(laptop)
    logind.announce(True)
    start = now()
    wait_until(lambda: not logind.inhibitors(), "leave to sleep")
    assert 4 < now() - start < 5
    assert watch.next_other_than(Presence.HERE) == Presence.SLEEP
    assert watch.verdict() == Presence.HERE
    wait_until(lambda: logind.inhibitors() == INHIBITOR, "a new inhibitor")


def test_only_logind_is_believed(logind, laptop):
    watch, client = watcher(laptop), Client(laptop)
    logind.announce(True)
    assert watch.next_other_than(Presence.HERE) == Presence.SLEEP
    daemon = logind.bus.get_object("org.freedesktop.DBus", "/org/freedesktop/DBus")
    names = [name for name in logind.bus.list_names() if name.startswith(":")]
    (keyiod,) = [n for n in names if daemon.GetConnectionUnixProcessID(n) == laptop.keyiod.pid]

    forged = dbus.lowlevel.SignalMessage("/org/freedesktop/login1", MANAGER, "PrepareForSleep")
    forged.set_destination(keyiod)
    forged.append(False, signature="b")
    logind.bus.send_message(forged)
    logind.bus.call_blocking(keyiod, "/", "org.freedesktop.DBus.Peer", "Ping", "", [])
    assert client.status()["tokens"][0]["state"] == "paused"
    logind.resume()
    assert watch.verdict() == Presence.HERE


def test_a_restarted_logind_is_inhibited_again(host, logind, laptop):
    watch = watcher(laptop)
    host.children[-1].kill()
    wait_until(lambda: not logind.bus.name_has_owner(NAME), "logind to end")
    Daemon(host, sys.executable, "-m", "dbusmock", "--system", "--template", "logind")
    wait_until(lambda: logind.bus.name_has_owner(NAME), "logind")
    logind.manager = logind.bus.get_object(NAME, "/org/freedesktop/login1")
    wait_until(lambda: logind.inhibitors() == INHIBITOR, "a new inhibitor")
    logind.announce(True)
    assert watch.next_other_than(Presence.HERE) == Presence.SLEEP
