"""Comparing directory trees."""

import hashlib
import os
import random
import stat


def describe(path):
    info = path.lstat()
    if stat.S_ISDIR(info.st_mode):
        return stat.filemode(info.st_mode), info.st_nlink
    if stat.S_ISLNK(info.st_mode):
        content = os.readlink(path)
    else:
        content = hashlib.sha256(path.read_bytes()).hexdigest()
    return stat.filemode(info.st_mode), info.st_nlink, info.st_size, content


def snapshot(root):
    """Each entry's type, mode, link count, size and content, by its path below the root."""
    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


def populate(root):
    """Makes a small tree with one of most things, and returns its snapshot."""
    (root / "papers/drafts").mkdir(parents=True)
    (root / "papers/empty").touch()
    (root / "papers/drafts/long").write_bytes(random.Random(0).randbytes(300_001))
    (root / "note").write_text("buy milk\n")
    (root / "soft").symlink_to("papers/drafts/long")
    os.link(root / "note", root / "papers/hard")
    return snapshot(root)
