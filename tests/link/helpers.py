"""Ways to talk to the daemons: through the client library, and as a laptop written in Python."""

import enum
import json
import os
import re
import socket
import time

from nacl.signing import SigningKey

from rig import BIN, wait_until
from tests.reference import wire

PROGRAMS = BIN.parent / "tests"
STORE = bytes(range(16))

Presence = enum.Enum(
    "Presence", "HERE SEARCHING AWAY UNPAIRED WRONG_TOKEN TOKEN_LOCKED MANUAL_LOCK SLEEP", start=0
)


def now():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def new_ids(count):
    return [os.urandom(16) for _ in range(count)]


class Client:
    """One connection of keyiod/client.h. A call that fails raises OSError."""

    def __init__(self, laptop, connect=True, **options):
        self.process = laptop.spawn(PROGRAMS / "probe", **options)
        if connect:
            self.call("connect", 0)

    def send(self, *words):
        words = [word.hex() if isinstance(word, bytes) else word for word in words]
        print(*("-" if word is None else word for word in words), file=self.process.stdin)
        self.process.stdin.flush()

    def result(self):
        code, _, text = self.process.stdout.readline().strip().partition(" ")
        if int(code):
            raise OSError(-int(code), os.strerror(-int(code)))
        return text

    def call(self, *words):
        self.send(*words)
        return self.result()

    def fresh(self, ids, audience=None):
        """Returns the seals and the keys."""
        words = list(map(bytes.fromhex, self.call("fresh", STORE, audience, *ids).split()))
        return words[0::2], words[1::2]

    def unseal(self, seals, store=STORE):
        words = self.call("unseal", store, *seals).split()
        return [None if word == "-" else bytes.fromhex(word) for word in words]

    def watch(self, audience=None):
        self.call("watch", audience)
        return self

    def event(self, timeout=10):
        """Returns the next presence, and keeps it with the end of its lease."""
        presence, lease_end_ms = map(int, self.call("event", int(timeout * 1000)).split())
        self.presence, self.lease_end = Presence(presence), lease_end_ms / 1000
        return self.presence

    def next_other_than(self, *skipped):
        while (presence := self.event()) in skipped:
            pass
        return presence

    def verdict(self):
        return self.next_other_than(Presence.SEARCHING)

    def status(self):
        return json.loads(self.call("status"))

    def wait_for(self, state):
        wait_until(lambda: self.status()["tokens"][0]["state"] == state, f"a token to be {state}")

    def explain(self, number):
        """Returns the exit code and the message for an errno."""
        code = int(self.call("explain", -number))
        return code, self.process.stderr.readline() + self.process.stderr.readline()


def error_of(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return error.errno
    return None


def refused(device, *command, says, code=1, **options):
    result = device.run(*command, check=False, **options)
    assert (result.returncode, result.stdout) == (code, "")
    assert re.search(says, result.stderr, re.DOTALL), result.stderr


def watcher(laptop):
    """A watch that has seen the token."""
    client = Client(laptop).watch()
    assert client.verdict() == Presence.HERE
    return client


class Radio:
    """A socket that reaches a token."""

    def __init__(self, token):
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.connect((token.host, token.port))
        self.socket.settimeout(10)
        self.token = token

    def __del__(self):
        self.socket.close()

    def ask(self, datagram):
        self.socket.send(datagram)
        return self.socket.recv(2000)

    def answers_to(self, *datagrams):
        """Everything that the token says to these. It serves its network before its callers."""
        answers = []
        for start in range(0, len(datagrams), 50):
            for datagram in datagrams[start : start + 50]:
                self.socket.send(datagram)
            self.token.run("keyd", "status")
            self.socket.setblocking(False)
            try:
                while True:
                    answers.append(self.socket.recv(2000))
            except BlockingIOError:
                self.socket.settimeout(10)
        return answers


class Reference(Radio):
    """A laptop made of tests/reference."""

    def __init__(self, token):
        super().__init__(token)
        self.signer = SigningKey.generate()

    def request_pairing(self, code, name="reference"):
        self.pairing = wire.Pairing(code)
        return self.pairing.request(self.ask(self.pairing.start), self.signer, name)

    def pair(self, code=None, name="reference"):
        request = self.request_pairing(code or self.token.pairing_code(), name)
        self.peer, self.name = self.pairing.finish(self.ask(request))
        return self

    def begin_handshake(self):
        self.handshake = wire.Handshake(self.peer, self.ask(wire.knock(self.peer.secret)))
        return self.handshake

    def connect(self):
        handshake = self.begin_handshake()
        self.session = handshake.finish(self.ask(handshake.proof(self.signer)))
        self.request(wire.POLL)
        return self

    def request(self, kind, body=b""):
        number = int.from_bytes(os.urandom(8), "little")
        answer = self.session.decrypt(self.ask(self.session.encrypt(kind, body, number)))
        assert answer[:2] == (kind, number)
        return answer[2]
