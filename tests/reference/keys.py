"""From the recovery key to a directory key, as docs/wire-protocol.md describes it.

A seal here is the 108 bytes of a sealed key: id, audience, generation, nonce and box.
"""

import hashlib
import os

from nacl import bindings

SEALED_BYTES = 108
LAST_GENERATION = 1023


def derive(key: bytes, label: str, data: bytes = b"") -> bytes:
    return hashlib.blake2b(f"zia1 {label}\0".encode() + data, key=key, digest_size=32).digest()


def recovery_secret(recovery_key: str) -> bytes:
    raw = bytes.fromhex(recovery_key.replace("-", ""))
    secret = raw[:20] + bytes(12)
    if raw[20:] != derive(secret, "recovery check")[:4]:
        raise ValueError("not a recovery key")
    return secret


def audience(recovery_key: str) -> bytes:
    return derive(recovery_secret(recovery_key), "audience")[:16]


def key_encrypting_key(recovery_key: str, generation: int = 0) -> bytes:
    key = derive(recovery_secret(recovery_key), "last generation")
    for _ in range(LAST_GENERATION - generation):
        key = derive(key, "older generation")
    return key


def sealing_key(recovery_key: str, generation: int = 0) -> bytes:
    return derive(key_encrypting_key(recovery_key, generation), "seal")


def unseal(recovery_key: str, store_id: bytes, sealed: bytes) -> bytes:
    """Returns the directory key, or raises nacl.exceptions.CryptoError."""
    header, nonce, box = sealed[:36], sealed[36:60], sealed[60:]
    key = sealing_key(recovery_key, int.from_bytes(header[32:], "little"))
    return bindings.crypto_aead_xchacha20poly1305_ietf_decrypt(box, store_id + header, nonce, key)


def seal(
    recovery_key: str, store_id: bytes, key_id: bytes, key: bytes, generation: int = 0
) -> bytes:
    header = key_id + audience(recovery_key) + generation.to_bytes(4, "little")
    nonce = os.urandom(24)
    box = bindings.crypto_aead_xchacha20poly1305_ietf_encrypt(
        key, store_id + header, nonce, sealing_key(recovery_key, generation)
    )
    return header + nonce + box
