"""A token: keyd, on a loopback port."""

import socket
from pathlib import Path

from rig.device import Daemon, Device
from rig.waiting import wait_until

PIN = "tin kettle walrus orchard"


def free_port() -> int:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Token(Device):
    keyd: Daemon
    recovery_key: str

    def __init__(self, home: Path, user: str | None = None) -> None:
        super().__init__(home, user)
        self.host, self.port = "127.0.0.1", free_port()
        self.pin_file = home / "pin"
        self.pin_file.write_text(PIN + "\n")
        self.own(self.pin_file).chmod(0o600)

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    def init(self, recovery_key: str | None = None) -> None:
        """Makes a new token, or a spare for the one that printed the recovery key."""
        command = ("keyd", "init", "--pin-file", self.pin_file)
        if recovery_key:
            self.run(*command, "--recover", input=recovery_key + "\n")
        self.recovery_key = recovery_key or self.run(*command).stdout.strip()

    def start(self, *options: str, unlocked: bool = True) -> None:
        pin = ["--pin-file", str(self.pin_file)] if unlocked else []
        self.keyd = Daemon(self, "keyd", "run", "--listen", self.address, *pin, *options)
        wait_until(self._serving, "keyd to serve", timeout=30)

    def _serving(self) -> bool:
        if self.keyd.process.poll() is not None:
            raise RuntimeError(f"keyd ended:\n{self.log()}")
        return self.run("keyd", "status", check=False).returncode == 0

    def pairing_code(self) -> str:
        return self.run("keyd", "pair").stdout.strip()

    def freeze(self) -> None:
        """Its owner walks away."""
        self.keyd.freeze()

    def thaw(self) -> None:
        """Its owner comes back."""
        self.keyd.thaw()

    def restart(self) -> None:
        self.keyd.stop()
        self.start()
