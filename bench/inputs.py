"""The source trees that workloads unpack, as uncompressed archives, each made on first use."""

import subprocess
import tarfile
from functools import cached_property
from pathlib import Path

from bench.settings import Settings
from rig import REPO

DOWNLOADS = REPO / ".tools/bench"


class Inputs:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self.settings, self.scratch = settings, scratch

    def _archive(self, directory: Path | None, default: str) -> Path:
        if not directory:
            subprocess.run([REPO / "scripts/bench-input", default], check=True)
            return DOWNLOADS / f"{default}.tar"
        archive = self.scratch / f"{default}.tar"
        # Of this checkout, take the source and leave the builds.
        ignored = ["--exclude-vcs", "--exclude=./build*", "--exclude=./.*", "--exclude=__pycache__"]
        options = ignored if directory == REPO else []
        subprocess.run(["tar", "-cf", archive, *options, "-C", directory, "."], check=True)
        return archive

    @cached_property
    def tree(self) -> Path:
        return self._archive(self.settings.tree, "linux")

    @cached_property
    def part(self) -> str:
        """The directory to copy: fs/ as in Linux, or else the whole tree."""
        with tarfile.open(self.tree) as archive:
            return "fs" if any(Path(member.name) == Path("fs") for member in archive) else "."

    @cached_property
    def project(self) -> Path:
        return self._archive(self.settings.project, "apache")

    @cached_property
    def configured_in(self) -> str:
        """The path that Apache's makefiles hold, which a trial links to its own copy."""
        return str(self.scratch / "project" if self.settings.project else DOWNLOADS / "apache")

    @property
    def build(self) -> str:
        return self.settings.build
