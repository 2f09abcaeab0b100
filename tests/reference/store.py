"""Reads a store with the recovery key, as docs/disk-format.md describes it.

Paths are those of stored entries. Plain names, targets and values are bytes.
"""

import base64
import hashlib
import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV

from tests.reference.keys import SEALED_BYTES, unseal

PAGE, BLOCK, HEADER = 4096, 4056, 32
HOLES = 0x8000
SETTINGS = struct.Struct("<8sI16s108s32s32s")
TAG_CHARACTERS = 22
# The lengths of a stored name: a tag alone, or with 1 to 8 blocks of 16 bytes.
NAME_CHARACTERS = [(16 * blocks * 4 + 2) // 3 for blocks in range(9, 0, -1)]


class Damaged(Exception):
    pass


def derive(key, label, context, length):
    return hashlib.blake2b(label.encode() + b"\0" + context, key=key, digest_size=length).digest()


def b64(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def from_b64(text):
    return base64.urlsafe_b64decode(text + "==")


def unwrap(key, label, wrapped):
    return AESSIV(derive(key, label, wrapped[:16], 64)).decrypt(wrapped[16:], None)


def name_key(directory_key):
    return derive(directory_key, "name", b"", 64)


def with_suffix(name, suffix):
    return name[: 255 - len(suffix)] + suffix


@dataclass
class Block:
    """A page of zeros is Block()."""

    data: bytes = bytes(BLOCK)
    used: int = BLOCK
    holes: bool = False
    epoch: int = 0


class Store:
    def __init__(self, root, recovery_key):
        self.root, self.recovery_key = Path(root), recovery_key
        self.meta = self.root / "zia.meta"
        settings = (self.root / "zia.store").read_bytes()
        magic, version, self.id, seal, self.waiting_key, mac = SETTINGS.unpack(settings)
        self._keys = {}
        self.store_key = self.open_seal(seal)
        right_mac = derive(self.store_key, "settings", settings[:168], 32)
        if (magic, version, mac) != (b"ZIASTORE", 1, right_mac):
            raise Damaged("settings")

    def open_seal(self, seal):
        if seal not in self._keys:
            self._keys[seal] = unseal(self.recovery_key, self.id, seal)
        return self._keys[seal]

    def seal(self, key_id):
        batch = (self.meta / "keys" / key_id[:15].hex()).read_bytes()
        return batch[key_id[15] * SEALED_BYTES :][:SEALED_BYTES]

    def key(self, key_id):
        return self.open_seal(self.seal(key_id))

    def key_ids(self, directory):
        return sorted(bytes.fromhex(path.suffix[1:]) for path in directory.glob("zia.key.*"))

    def _name(self, key_id, stored):
        """The plain name and the text after it, or None."""
        for length in NAME_CHARACTERS:
            head, suffix = stored[:length], os.fsencode(stored[length:])
            if not re.fullmatch(f"[A-Za-z0-9_-]{{{length}}}", head) or b64(from_b64(head)) != head:
                continue
            try:
                sealed = from_b64(head)
                if length == TAG_CHARACTERS:
                    sealed = (self.meta / "long" / head).read_bytes()
                padded = AESSIV(name_key(self.key(key_id))).decrypt(sealed, None)
            except (InvalidTag, FileNotFoundError):
                continue
            return padded.rstrip(b"\0"), suffix
        return None

    def list(self, directory):
        """A dict from plain name to stored path."""
        entries = {}
        for key_id in self.key_ids(directory):
            for path in directory.iterdir():
                if found := self._name(key_id, path.name):
                    name = with_suffix(*found)
                    if name in entries:
                        name = with_suffix(name, b".conflict-" + key_id.hex()[:8].encode())
                    entries[name] = path
        return entries

    def find(self, plain_path):
        path = self.root
        for part in os.fsencode(plain_path).split(b"/"):
            path = self.list(path)[part]
        return path

    def block_key(self, header, page):
        return derive(self.key(header[:16]), "block", header[16:] + page[4064:4068], 32)

    def _block(self, header, number, page):
        if not any(page):
            return Block()
        start = 0 if number else HEADER
        sealed, nonce = page[start:4064] + page[4080:], page[4068:4080]
        try:
            cipher = AESGCM(self.block_key(header, page))
            plain = page[:start] + cipher.decrypt(nonce, sealed, struct.pack("<Q", number))
        except InvalidTag:
            raise Damaged(f"block {number}") from None
        used, epoch = (
            int.from_bytes(plain[a:b], "little") for a, b in ((4056, 4058), (4058, 4064))
        )
        return Block(plain[:BLOCK], used & ~HOLES, bool(used & HOLES), epoch)

    def _require_crash(self):
        """Returns the unclean epochs. With none, a file whose end is wrong is damaged."""
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_bytes()
        this_boot = hashlib.blake2b(boot_id, digest_size=16).digest()[:8]
        lists = b"".join(path.read_bytes() for path in self.meta.glob("writers/*"))
        entries = struct.iter_unpack("<Q8s", lists)
        if unclean := {epoch for epoch, boot in entries if epoch and boot != this_boot}:
            return unclean
        raise Damaged("end of file")

    def _lost_contents(self, status):
        starts = [epoch >> 16 for epoch in self._require_crash()]
        times = (int(status.st_mtime), int(status.st_ctime))
        if not any(-60 <= time - start <= 600 for start in starts for time in times):
            raise Damaged("first page")
        return b""

    def _torn_end(self, blocks, stored_end):
        """The blocks of a file whose end is wrong."""
        unclean = self._require_crash()
        last = len(blocks) - 1
        while last and blocks[last].epoch in unclean | {0}:
            last -= 1
        for number in range(last + 1, len(blocks)):
            if blocks[last].used < BLOCK or not (blocks[number].epoch or blocks[last].holes):
                break
            if blocks[number].epoch:
                last = number
        end = blocks[last]
        if end.epoch in unclean or (end.used < BLOCK and last * BLOCK + end.used <= stored_end):
            return blocks[: last + 1]
        raise Damaged("end of file")

    def read(self, path):
        stored = path.read_bytes()
        if not stored:
            return b""
        pages, padding = divmod(len(stored), PAGE)
        header = stored[:HEADER]
        if not (pages and any(stored[:PAGE])):
            return self._lost_contents(path.stat())
        blocks = [self._block(header, i, stored[i * PAGE : (i + 1) * PAGE]) for i in range(pages)]
        if not blocks[-1].used == padding < BLOCK:
            blocks = self._torn_end(blocks, (pages - 1) * BLOCK + padding)
        if not blocks[-1].holes and not all(block.epoch for block in blocks):
            raise Damaged("page of zeros")
        whole = b"".join(block.data for block in blocks)
        return whole[HEADER : len(whole) - BLOCK + blocks[-1].used]

    def link(self, path):
        """L: the key id, the salt and the encrypted target."""
        text = os.readlink(path)
        if len(text) == TAG_CHARACTERS:
            return (self.meta / "long" / text).read_bytes()
        return from_b64(text)

    def readlink(self, path):
        link = self.link(path)
        return unwrap(self.key(link[:16]), "link", link[16:])

    def xattrs(self, path):
        found = {}
        for stored in os.listxattr(path):
            if stored.startswith("user.zia."):
                plain = unwrap(self.store_key, "xattr", os.getxattr(path, stored))
                name, _, value = plain.partition(b"\0")
                if stored != "user.zia." + b64(derive(self.store_key, "xattr name", name, 16)):
                    raise Damaged("attribute name")
                found[name] = value
        return found
