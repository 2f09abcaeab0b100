"""A laptop: keyiod, the zia command, and stores."""

import json
import socket
from pathlib import Path
from typing import Any

from rig.device import Argument, Daemon, Device, Result
from rig.mount import Mount
from rig.token import Token
from rig.waiting import wait_until


class Laptop(Device):
    keyiod: Daemon

    def __init__(self, home: Path, user: str | None = None) -> None:
        super().__init__(home, user)
        self.mounts: list[Mount] = []

    def zia(self, *arguments: Argument, **options: Any) -> Result:
        return self.run("zia", *arguments, **options)

    def start(self) -> None:
        """Runs keyiod as a child, so that it can be frozen or killed."""
        self.keyiod = Daemon(self, "keyiod")
        wait_until(self._listening, "keyiod to listen")

    def _listening(self) -> bool:
        if self.keyiod.process.poll() is not None:
            raise RuntimeError(f"keyiod ended:\n{self.log()}")
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as probe:
            paths = self.home.glob("run/keyiod*")
            return any(probe.connect_ex(str(path)) == 0 for path in paths)

    def pair(self, token: Token, address: str | None = None) -> None:
        """Pairs with a token, directly or through the address of a relay."""
        self.zia("pair", token.pairing_code(), "--token", address or token.address)

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.zia("status", "--json").stdout))

    def init(self, store: Path | None = None) -> Path:
        """Makes a store, by default in a new directory of this laptop's home."""
        store = store or self.home / f"store{len(list(self.home.glob('store*')))}"
        self.zia("init", store)
        return store

    def mount(self, store: Path | None = None, *options: str) -> Mount:
        """Mounts a store, by default a new one, on a new directory.

        Unless the options say otherwise it does not sweep, which touches all free memory.
        """
        if not any(option.startswith("sweep=") for option in options):
            options = (*options, "sweep=off")
        mount = Mount(self, store or self.init(), self.directory(f"mnt{len(self.mounts)}"), options)
        self.mounts.append(mount)
        mount.mount()
        return mount

    def close(self) -> None:
        for mount in reversed(self.mounts):
            mount.close()
        super().close()
