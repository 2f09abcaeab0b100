"""Two laptops, each with a copy of one store."""

import contextlib
import os
import shutil

from rig import wait_until
from tests.mount.trees import snapshot

SECONDS = 10


class Pair:
    """`here` is the mount under test, and `inbox` is where other programs change its store.

    If `remote`, its store is a view of the inbox that reports no changes, as NFS would be.
    """

    def __init__(self, rig, token, remote=False):
        self.there = rig.laptop(token).mount()
        laptop = rig.laptop(token)
        store = self.inbox = shutil.copytree(self.there.store, laptop.home / "inbox")
        if remote:
            store = laptop.directory("remote")
            laptop.run("bindfs", "--no-allow-other", self.inbox, store)
        self.here = laptop.mount(store)

    def deliver(self, *options):
        """Copies what is new there, by default to temporary files that are then renamed."""
        rsync = ["rsync", "-a", "--checksum", *options]
        self.here.laptop.run(*rsync, f"{self.there.store}/", self.inbox)

    def in_inbox(self, name):
        """Where something that the other laptop has belongs."""
        return self.inbox / self.there.stored(self.there.path / name).relative_to(self.there.store)

    def converge(self):
        eventually(lambda: snapshot(self.here.path), snapshot(self.there.path))


def eventually(look, expected, timeout=SECONDS):
    """Until then, looking may fail."""

    def is_so():
        with contextlib.suppress(OSError):
            return look() == expected
        return False

    with contextlib.suppress(TimeoutError):
        wait_until(is_so, "a change to show", timeout)
    assert look() == expected


def texts(directory):
    return {name: (directory / name).read_text() for name in os.listdir(directory)}
