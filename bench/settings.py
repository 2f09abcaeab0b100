"""What the command line chose."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    scale: float
    gocryptfs: str
    zia_options: tuple[str, ...]
    # A source tree to read and copy, and one to build with a command. None: the default one.
    tree: Path | None
    project: Path | None
    build: str

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))
