"""The mount table, and the ways out of a FUSE mount that does not answer."""

import ctypes
import os
import re
import stat
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

CONNECTIONS = Path("/sys/fs/fuse/connections")
CLONE_NEWNS = 0x20000
MNT_FORCE, MNT_DETACH = 1, 2

libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class MountEntry:
    path: Path
    kind: str
    options: frozenset[str]
    minor: int

    @property
    def is_fuse(self) -> bool:
        return self.kind.partition(".")[0] == "fuse"


def mounts_under(directory: Path) -> list[MountEntry]:
    """The mounts at or below a directory, newest first. It never touches them."""
    entries = []
    for line in reversed(Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1]):
        head, tail = (part.split(b" ") for part in line.split(b" - ", 1))
        name = re.sub(rb"\\([0-7]{3})", lambda digits: bytes([int(digits[1], 8)]), head[4])
        path = Path(os.fsdecode(name))
        if path.is_relative_to(directory):
            options = frozenset(os.fsdecode(head[5] + b"," + tail[2]).split(","))
            entries.append(MountEntry(path, tail[0].decode(), options, int(head[2].split(b":")[1])))
    return entries


def mount_at(path: Path) -> MountEntry | None:
    return next((entry for entry in mounts_under(path) if entry.path == path), None)


def force_unmount(entry: MountEntry) -> None:
    """Fails every request that a FUSE mount holds, which kill -9 cannot, and detaches it."""
    if os.geteuid() == 0:
        libc.umount2(bytes(entry.path), MNT_DETACH | (MNT_FORCE if entry.is_fuse else 0))
    else:
        (CONNECTIONS / str(entry.minor) / "abort").write_text("1")
        subprocess.run(["fusermount3", "-uzq", entry.path], check=False)


def isolate_mounts(needed: list[Path]) -> None:
    """Moves this process, which must be root's, into a mount namespace of its own.

    There /dev/fuse is open to every user, as on a desktop, whatever its mode is outside.
    The copies of FUSE mounts that hold no needed path are dropped: they would keep the
    originals' daemons alive.
    """
    if libc.unshare(CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    for entry in mounts_under(Path("/")):
        if entry.is_fuse and not any(path.is_relative_to(entry.path) for path in needed):
            libc.umount2(bytes(entry.path), MNT_DETACH)
    if not mount_at(CONNECTIONS):
        subprocess.run(["mount", "-t", "fusectl", "none", CONNECTIONS], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        node = Path(scratch, "fuse")
        subprocess.run(["mount", "-t", "tmpfs", "none", scratch], check=True)
        os.mknod(node, stat.S_IFCHR, os.stat("/dev/fuse").st_rdev)
        node.chmod(0o666)
        subprocess.run(["mount", "--bind", node, "/dev/fuse"], check=True)
        subprocess.run(["umount", scratch], check=True)
