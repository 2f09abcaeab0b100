"""The state files of a token and a laptop, as docs/token.md describes them."""

import hashlib
import os
import struct

from nacl.bindings import (
    crypto_aead_xchacha20poly1305_ietf_decrypt,
    crypto_aead_xchacha20poly1305_ietf_encrypt,
)
from nacl.pwhash import argon2id
from nacl.signing import SigningKey

from tests.reference.wire import Fields, Peer


def checksum(data):
    return hashlib.blake2b(data, digest_size=16).digest()


def contents(path, first_line):
    data = path.read_bytes()
    assert data[-16:] == checksum(data[:-16])
    line, _, rest = data[:-16].partition(b"\n")
    assert line.decode() == first_line
    return Fields(rest)


def read_peer(fields):
    return Peer(fields.text(), fields.take(32), fields.take(32))


def read_vault(home, pin):
    """Returns the token's signing key, and each (audience, generation, key)."""
    file = contents(home / "state/token.vault", "zia vault 1")
    passes, kib, salt, nonce = file.number(4), file.number(4), file.take(16), file.take(24)
    key = argon2id.kdf(32, pin.encode(), salt, passes, kib << 10)
    plain = Fields(crypto_aead_xchacha20poly1305_ietf_decrypt(file.rest, None, nonce, key))
    signer, count = SigningKey(plain.take(32)), plain.number(1)
    return signer, [(plain.take(16), plain.number(4), plain.take(32)) for _ in range(count)]


def read_timed_bindings(home):
    """Returns each (laptop, expires, last seen)."""
    file, bindings = contents(home / "state/token.bindings", "zia bindings 1"), []
    while file.rest:
        bindings.append((read_peer(file), file.number(8), file.number(8)))
    return bindings


def read_bindings(home):
    return [laptop for laptop, _, _ in read_timed_bindings(home)]


def read_pairings(home):
    """Returns the laptop's signing key, and each (token, address)."""
    file, tokens = contents(home / "state/laptop.pairings", "zia pairings 1"), []
    signer = SigningKey(file.take(32))
    while file.rest:
        tokens.append((read_peer(file), file.text()))
    return signer, tokens


def write_vault(home, pin, signer, held):
    salt, nonce = os.urandom(16), os.urandom(24)
    plain = bytes(signer) + bytes([len(held)])
    plain += b"".join(struct.pack("<16sI32s", *each) for each in held)
    key = argon2id.kdf(32, pin.encode(), salt, 1, 64 << 10)
    data = b"zia vault 1\n" + struct.pack("<II", 1, 64) + salt + nonce
    data += crypto_aead_xchacha20poly1305_ietf_encrypt(plain, None, nonce, key)
    (home / "state/token.vault").write_bytes(data + checksum(data))
