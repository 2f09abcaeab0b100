"""What the store of format version 1 holds. Its archive is never made again, nor this changed."""

import hashlib


def data(name, size):
    return hashlib.shake_256(name.encode()).digest(size)


MTIME_NS = 1_700_000_000_123_456_789
# Sizes on both sides of the edges of the first blocks.
FILES = {f"sizes/{size}": data("size", size) for size in (0, 1, 4023, 4024, 4025, 8080, 9000)} | {
    "note": b"buy milk\n",
    "a/b/c/deep": b"deep\n",
    "moved": b"It has the key of a directory that is gone.\n",
    "zia.store": b"not the settings\n",
    "caf\u00e9 \n\udcff": b"odd name\n",
    "s" * 128: b"the longest short name\n",
    "l" * 129: b"the shortest long name\n",
    "m" * 255: b"the longest name\n",
}
LINKS = {"link": "a/b/c/deep", "edge": "e/" * 1500, "far": "f/" * 2000}
HARD_LINKS = {"a/hard": "note"}
MODES = {"note": 0o640, "sizes/1": 0o4755, "a/b": 0o555}
ATTRIBUTES = {"note": {"user.colour": b"green", "user.empty": b""}, "a": {"user.raw": b"\0\xff"}}
SPARSE_SIZE = 1 << 30
SPARSE_DATA = {0: b"start", 1 << 29: b"middle", SPARSE_SIZE - 3: b"end"}
# A crash cut this one after its second page.
TORN, TORN_SIZE = data("torn", 20_000), 8080
# What sync tools leave: a conflict copy, and one name under each of a directory's two keys.
CONFLICT_SUFFIX = ".sync-conflict-1"
TWINS = {b"one", b"two"}
