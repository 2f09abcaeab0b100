"""The laptop's side of docs/wire-protocol.md, and enough of the token's to pose as one.

Nothing here does I/O: each step takes a datagram and gives the next.
"""

import ctypes
import ctypes.util
import hashlib
import os
from dataclasses import dataclass

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from nacl.bindings import crypto_scalarmult, crypto_scalarmult_base
from nacl.signing import SigningKey, VerifyKey

from tests.reference.keys import derive

KNOCK, OFFER, NOTICE, PROOF, ACCEPT, DATA = range(1, 7)
START, SHARE, REQUEST, WELCOME, REFUSAL = range(16, 21)
POLL, FRESH, UNSEAL, CLOSE = range(1, 5)
LOCKED, UNBOUND, NO_AUDIENCE, WRONG_CODE, CANNOT_BIND = range(1, 6)
NO_EXTENSION = bytes(2)

# PyNaCl does not expose ristretto255.
sodium = ctypes.CDLL(ctypes.util.find_library("sodium"))


class Fields:
    def __init__(self, data):
        self.rest = data

    def take(self, size):
        field, self.rest = self.rest[:size], self.rest[size:]
        assert len(field) == size
        return field

    def number(self, size):
        return int.from_bytes(self.take(size), "little")

    def text(self):
        return self.take(self.number(1)).decode()


@dataclass
class Peer:
    name: str
    identity: bytes
    secret: bytes


def header(kind):
    return bytes([1, kind])


def lv(*fields):
    return b"".join(bytes([len(field)]) + field for field in fields)


def u64(number):
    return number.to_bytes(8, "little")


def with_box(start, key, plain, counter=0):
    return start + ChaCha20Poly1305(key).encrypt(bytes(4) + u64(counter), plain, start)


def open_box(datagram, offset, key, counter=0):
    nonce = bytes(4) + u64(counter)
    return Fields(ChaCha20Poly1305(key).decrypt(nonce, datagram[offset:], datagram[:offset]))


def with_mac(data, secret):
    return data + derive(secret, "mac", data)[:16]


def ristretto(function, *arguments):
    result = ctypes.create_string_buffer(32)
    assert getattr(sodium, function)(result, *arguments) == 0
    return result.raw


class Pairing:
    def __init__(self, code):
        self.sid = os.urandom(16)
        self.scalar = os.urandom(31) + b"\0"
        password = code.replace("-", "").encode()
        seed = lv(b"CPaceRistretto255", password, bytes(100), b"zia1 pairing", self.sid)
        generator = ristretto("crypto_core_ristretto255_from_hash", hashlib.sha512(seed).digest())
        self.share = ristretto("crypto_scalarmult_ristretto255", self.scalar, generator)
        self.start = header(START) + self.sid + self.share

    def request(self, datagram, signer, name):
        assert datagram[:18] == header(SHARE) + self.sid
        theirs = datagram[18:]
        point = ristretto("crypto_scalarmult_ristretto255", self.scalar, theirs)
        transcript = lv(self.sid, point, self.share, b"laptop", theirs, b"token")
        self.key = hashlib.sha512(lv(b"CPaceRistretto255_ISK") + transcript).digest()[:32]
        return with_box(
            header(REQUEST) + self.sid + self.share + theirs,
            derive(self.key, "pair request"),
            bytes(signer.verify_key) + lv(name.encode()) + NO_EXTENSION,
        )

    def finish(self, datagram):
        """Returns the token, and the name that it gave this laptop."""
        assert datagram[:18] == header(WELCOME) + self.sid
        fields = open_box(datagram, 18, derive(self.key, "pair welcome"))
        identity, name, own_name = fields.take(32), fields.text(), fields.text()
        assert fields.rest == NO_EXTENSION
        return Peer(name, identity, derive(self.key, "pairing secret")), own_name


def knock(secret):
    return with_mac(header(KNOCK) + os.urandom(16), secret)


def handshake_secret(secret, own_ephemeral, other_key, token_key, laptop_key):
    shared = crypto_scalarmult(own_ephemeral, other_key)
    return derive(secret, "handshake", shared + token_key + laptop_key)


def signed_text(role, token_key, laptop_key):
    return f"zia1 {role} proof\0".encode() + token_key + laptop_key


class Handshake:
    """The laptop's, from an OFFER onwards."""

    def __init__(self, token, offer):
        assert offer[:2] == header(OFFER) and offer == with_mac(offer[:50], token.secret)
        self.token, self.ephemeral = token, os.urandom(32)
        self.keys = offer[18:50], crypto_scalarmult_base(self.ephemeral)
        self.secret = handshake_secret(token.secret, self.ephemeral, self.keys[0], *self.keys)

    def proof(self, signer, identity=None, extension=b""):
        signature = signer.sign(signed_text("laptop", *self.keys)).signature
        plain = (identity or bytes(signer.verify_key)) + signature
        plain += len(extension).to_bytes(2, "little") + extension
        start = header(PROOF) + b"".join(self.keys)
        boxed = with_box(start, derive(self.secret, "laptop proof"), plain)
        return with_mac(boxed, self.token.secret)

    def finish(self, accept):
        assert accept[:2] == header(ACCEPT)
        fields = open_box(accept, 2, derive(self.secret, "token proof"))
        assert fields.take(32) == self.token.identity
        VerifyKey(self.token.identity).verify(signed_text("token", *self.keys), fields.take(64))
        self.audiences = [(fields.take(16), fields.number(4)) for _ in range(fields.number(1))]
        assert fields.rest == NO_EXTENSION
        return Session(self.secret)


class Session:
    def __init__(self, secret):
        self.id = derive(secret, "session")[:8]
        self.to_token = derive(secret, "laptop to token")
        self.to_laptop = derive(secret, "token to laptop")
        self.counter = 0

    def encrypt(self, kind, body=b"", number=0, to_token=True):
        start = header(DATA) + self.id + u64(self.counter)
        key = self.to_token if to_token else self.to_laptop
        datagram = with_box(start, key, bytes([kind]) + u64(number) + body, self.counter)
        self.counter += 1
        return datagram

    def decrypt(self, datagram, to_token=False):
        """Returns the message's type, number and body."""
        assert datagram[:10] == header(DATA) + self.id
        counter = int.from_bytes(datagram[10:18], "little")
        fields = open_box(datagram, 18, self.to_token if to_token else self.to_laptop, counter)
        return fields.number(1), fields.number(8), fields.rest


def key_request(store, audience, items):
    return store + audience + bytes([len(items)]) + b"".join(items)


class Responder:
    """A token's side of one handshake. It checks nothing."""

    def __init__(self, secret, identity, signer: SigningKey):
        self.secret, self.identity, self.signer = secret, identity, signer
        self.ephemeral = os.urandom(32)
        self.key = crypto_scalarmult_base(self.ephemeral)

    def offer(self, knocked):
        return with_mac(header(OFFER) + knocked[2:18] + self.key, self.secret)

    def accept(self, proof):
        keys = self.key, proof[34:66]
        secret = handshake_secret(self.secret, self.ephemeral, keys[1], *keys)
        signature = self.signer.sign(signed_text("token", *keys)).signature
        plain = self.identity + signature + b"\1" + bytes(20) + NO_EXTENSION
        self.session = Session(secret)
        return with_box(header(ACCEPT), derive(secret, "token proof"), plain)
