"""Makes the archive for a new format version: python3 -m tests.released.make ARCHIVE."""

import os
import shutil
import subprocess
import sys

from rig import Rig, processes
from tests.reference.store import PAGE, Store
from tests.released import contents


def fill(top):
    for name, content in contents.FILES.items():
        path = top / ("gone/moved" if name == "moved" else name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.utime(path, ns=(contents.MTIME_NS, contents.MTIME_NS))
    (top / "gone/moved").rename(top / "moved")
    (top / "gone").rmdir()
    for name, target in contents.LINKS.items():
        (top / name).symlink_to(target)
    for name, other in contents.HARD_LINKS.items():
        os.link(top / other, top / name)
    for name, attributes in contents.ATTRIBUTES.items():
        for attribute, value in attributes.items():
            os.setxattr(top / name, attribute, value)
    for name, mode in contents.MODES.items():
        (top / name).chmod(mode)
    with (top / "sparse").open("wb") as file:
        for offset, content in contents.SPARSE_DATA.items():
            os.pwrite(file.fileno(), content, offset)
    os.mkfifo(top / "pipe")
    for directory, content in zip(("twins", "other"), sorted(contents.TWINS), strict=True):
        (top / directory).mkdir()
        (top / directory / "same").write_bytes(content)


def make(archive):
    with Rig() as rig:
        token = rig.token()
        mount = rig.laptop(token).mount()
        fill(mount.path)
        mount.remount()
        (mount.path / "torn").write_bytes(contents.TORN)
        processes.kill(mount.pids[0])
        rig.stop()

        stored = Store(mount.store, token.recovery_key).find
        os.truncate(stored("torn"), 2 * PAGE)
        shutil.copy(stored("note"), f"{stored('note')}{contents.CONFLICT_SUFFIX}")
        other, twins = stored("other"), stored("twins")
        for path in other.iterdir():
            path.rename(twins / path.name)
        other.rmdir()

        staging = rig.root / "staging"
        staging.mkdir()
        mount.store.rename(staging / "store")
        (staging / "token").mkdir(mode=0o700)
        for name in ("token.vault", "token.bindings"):
            shutil.copy(token.home / "state" / name, staging / "token")
        shutil.copy(token.pin_file, staging / "pin")
        (staging / "recovery-key").write_text(token.recovery_key + "\n")
        options = ["--sparse", "--xattrs", "--format=posix", "--numeric-owner"]
        subprocess.run(["tar", *options, "-czf", archive, "-C", staging, "."], check=True)


if __name__ == "__main__":
    make(sys.argv[1])
