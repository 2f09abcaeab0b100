"""A scratch directory with devices in it, and the clean-up of all that they started."""

import contextlib
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import TypeVar

from rig import kernel, processes
from rig.device import REPORT, Device
from rig.laptop import Laptop
from rig.relay import Relay
from rig.token import Token

AnyDevice = TypeVar("AnyDevice", bound=Device)


def force_unmount_under(directory: Path) -> None:
    for entry in kernel.mounts_under(directory):
        kernel.force_unmount(entry)


def end_processes_under(directory: Path) -> None:
    """Ends the daemons that commands started for themselves."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        pids = processes.started_under(directory)
        for pid in pids:
            processes.end(pid, number)
        with contextlib.suppress(TimeoutError):
            processes.wait_for_end(pids, 5)


class Rig:
    """Devices run as `user` if one is named, which takes root."""

    def __init__(self, parent: Path | None = None, user: str | None = None) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="zia-", dir=parent)).resolve()
        self.root.chmod(0o755)
        self.user = user
        self.devices: list[Device] = []
        self._cleanup = contextlib.ExitStack()

    def device(self, kind: type[AnyDevice]) -> AnyDevice:
        """A Token or Laptop on which nothing has been run yet."""
        device = kind(self.root / f"{kind.__name__.lower()}{len(self.devices)}", self.user)
        self.devices.append(device)
        self._cleanup.callback(device.close)
        return device

    def token(self, recovery_key: str | None = None) -> Token:
        """A token that is serving, unlocked."""
        token = self.device(Token)
        token.init(recovery_key)
        token.start()
        return token

    def laptop(self, token: Token | None = None, relay: Relay | None = None) -> Laptop:
        """A laptop with keyiod running, paired with the token if there is one."""
        laptop = self.device(Laptop)
        laptop.start()
        if token:
            laptop.pair(token, relay.address if relay else None)
        return laptop

    def relay(self, token: Token) -> Relay:
        relay = Relay(token.port)
        self._cleanup.callback(relay.close)
        return relay

    def stop(self) -> None:
        """Ends every mount and process, and keeps the files."""
        force_unmount_under(self.root)
        self._cleanup.close()
        end_processes_under(self.root)

    def sanitizer_reports(self) -> list[str]:
        return [path.read_text(errors="replace") for path in self.root.glob(f"*/{REPORT}.*")]

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        # Unlike shutil.rmtree, rm copes with trees of any depth.
        subprocess.run(["rm", "-rf", "--one-file-system", self.root], check=True)
