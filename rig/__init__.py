"""Drives the real programs for tests and benchmarks: tokens, laptops, mounts and the link.

with Rig() as rig:
    token = rig.token()
    mount = rig.laptop(token).mount()
    (mount.path / "note").write_text("hello")
    token.freeze()
    mount.wait_for("locked")
"""

from rig.device import BIN, REPO, CommandError, Device
from rig.laptop import Laptop
from rig.mount import Mount
from rig.relay import Datagram, Relay
from rig.rig import Rig
from rig.token import Token
from rig.waiting import wait_until

__all__ = [
    "BIN",
    "REPO",
    "CommandError",
    "Datagram",
    "Device",
    "Laptop",
    "Mount",
    "Relay",
    "Rig",
    "Token",
    "wait_until",
]
