"""A copy of a machine's RAM, and the searches of it."""

import re
import subprocess
import tempfile
from collections import Counter

import numpy as np

from tests.ram.markers import PATTERN, Case

PAGE = 4096
# What guest/census.c prints, with the programs that guest/init names to it.
OWNERS = {
    "0": "ziafs",
    "1": "keyiod",
    "2": "application",
    "s": "slab",
    "c": "cache",
    "f": "free",
    "o": "other",
}
OURS = ("ziafs", "keyiod")


class Image:
    """Holds the pages that are not all zero, in order."""

    def __init__(self, ram):
        pages = np.frombuffer(ram, np.uint64).reshape(-1, PAGE // 8)
        self.frames = np.flatnonzero(pages.max(axis=1))
        self.data = pages[self.frames].tobytes()
        self.census = ""

    def owner(self, offset):
        return OWNERS[self.census[self.frames[offset // PAGE]]]

    def pages_of(self, owner):
        offsets = range(0, len(self.data), PAGE)
        return [self.data[at : at + PAGE] for at in offsets if self.owner(at) == owner]

    def markers(self):
        """Counts the pages that hold a marker, by case and owner."""
        pages = {(hit[1], hit.start() // PAGE) for hit in PATTERN.finditer(self.data)}
        return Counter((Case(int(case, 16)), self.owner(page * PAGE)) for case, page in pages)

    def keys(self, known):
        """Counts the known keys, a dict of key to kind, that are here, by kind and owner.

        Half a key is enough: any 15 bytes in a row cover an aligned word, and all those are tried.
        """
        pieces = {key[at : at + 8]: key for key in known for at in range(len(key) - 7)}
        words = np.frombuffer(self.data, np.uint64)
        low_bits = np.zeros(1 << 24, bool)
        low_bits[np.frombuffer(b"".join(pieces), np.uint64) & np.uint64(0xFFFFFF)] = True
        found = set()
        likely = np.flatnonzero(low_bits[words & np.uint64(0xFFFFFF)])
        for at in likely[np.isin(words[likely], np.frombuffer(b"".join(pieces), np.uint64))] * 8:
            found.add((pieces[self.data[at : at + 8]], self.owner(at)))
        return Counter((known[key], owner) for key, owner in found)

    def schedules(self):
        """Counts the AES key schedules that aeskeyfind finds, by owner."""
        with tempfile.NamedTemporaryFile() as file:
            file.write(self.data)
            file.flush()
            command = ["nice", "aeskeyfind", "-qv", file.name]
            report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return Counter(self.owner(int(at, 16)) for at in re.findall(r"AT BYTE (\w+)", report))
