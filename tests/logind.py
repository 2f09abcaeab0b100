"""python-dbusmock's logind, on a private bus."""

import sys

import dbus

from rig import wait_until
from rig.device import Daemon

# How long logind waits for a delay inhibitor.
INHIBIT_S = 5
NAME = "org.freedesktop.login1"
MANAGER = f"{NAME}.Manager"


class Logind:
    def __init__(self, device):
        self.address = f"unix:path={device.home}/bus"
        options = ("--session", "--nofork", "--print-address", f"--address={self.address}")
        device.spawn("dbus-daemon", *options, stderr=None).stdout.readline()
        device.env["DBUS_SYSTEM_BUS_ADDRESS"] = self.address
        Daemon(device, sys.executable, "-m", "dbusmock", "--system", "--template", "logind")
        self.bus = dbus.bus.BusConnection(self.address)
        self.bus.set_exit_on_disconnect(False)
        wait_until(lambda: self.bus.name_has_owner(NAME), "logind")
        self.manager = self.bus.get_object(NAME, "/org/freedesktop/login1")
        wait_until(lambda: "ListInhibitors" in self.manager.Introspect(), "its methods")

    def inhibitors(self):
        listed = self.manager.ListInhibitors(dbus_interface=MANAGER)
        return [(what, mode) for what, _, _, mode, _, _ in listed]

    def announce(self, sleeping):
        emit = self.manager.get_dbus_method("EmitSignal", "org.freedesktop.DBus.Mock")
        emit(MANAGER, "PrepareForSleep", "b", [sleeping])

    def sleep(self):
        """Returns at the moment when the machine would freeze its programs."""
        wait_until(lambda: self.inhibitors() == [("sleep", "delay")], "keyiod's inhibitor")
        self.announce(True)
        wait_until(lambda: not self.inhibitors(), "leave to sleep", INHIBIT_S)

    def resume(self):
        self.announce(False)
