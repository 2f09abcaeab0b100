"""What is left in the daemons' memory, and what a thief can do with it and a recording."""

import errno
import os
import socket

import pytest
from nacl.public import PrivateKey, SealedBox

from rig.token import PIN
from tests.link.helpers import STORE, Client, Presence, Reference, new_ids, watcher
from tests.link.thief import memory_of, possible_keys, read_recording
from tests.reference import keys, state, wire


def test_an_ephemeral_secret_would_open_a_recording(token):
    """The control for the deepest of the guesses that read_recording() makes."""
    laptop = Reference(token).pair().connect()
    request = wire.key_request(STORE, keys.audience(token.recovery_key), new_ids(1))
    answer = laptop.ask(laptop.session.encrypt(wire.FRESH, request))
    recording = [laptop.handshake.proof(laptop.signer), answer]
    guesses = possible_keys(bytes(9) + laptop.handshake.ephemeral + bytes(9))
    key = laptop.session.decrypt(answer)[2][-32:]
    assert key in read_recording(recording, laptop.peer.secret, guesses)


@pytest.mark.parametrize("cause", ["departure", "manual lock"])
def test_a_locked_laptop_does_not_open_a_recording(rig, token, cause):
    relay = rig.relay(token)
    laptop = rig.laptop(token, relay)
    watch, client = watcher(laptop), Client(laptop)
    signer, [(peer, _)] = state.read_pairings(laptop.home)

    def stolen_with(image):
        guesses = [*possible_keys(image), bytes(signer), bytes(signer.to_curve25519_private_key())]
        return read_recording([each.data for each in relay.recorded], peer.secret, guesses)

    _, (before,) = client.fresh(new_ids(1))
    client.status()
    unlocked = memory_of(laptop.keyiod.pid)
    assert before in memory_of(client.process.pid)
    assert before not in unlocked, "keyiod keeps no directory key"

    if cause == "departure":
        token.freeze()
    else:
        client.call("lock", 1)
    watch.next_other_than(Presence.HERE)
    client.status()
    locked = memory_of(laptop.keyiod.pid)
    assert before in stolen_with(unlocked)

    token.thaw()
    client.call("lock", 0)
    _, (after,) = client.fresh(new_ids(1))
    assert stolen_with(locked) == b"", "neither the last session nor the next"
    recorded = b"".join(each.data for each in relay.recorded)
    for private in (before, after, STORE, peer.identity, bytes(signer.verify_key)):
        assert private not in recorded


def test_keys_cross_the_local_socket_encrypted(token, laptop):
    key, one_time = os.urandom(32), PrivateKey.generate()
    seal = keys.seal(token.recovery_key, STORE, bytes(16), key)
    request = bytes([1, 2, 0, 0, 0, 0, 1]) + seal[16:32] + STORE + bytes(one_time.public_key)
    watcher(laptop)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
        caller.connect(str(laptop.home / "run/keyiod.socket"))
        caller.send(request + b"\1" + seal)
        while (reply := caller.recv(1000))[4] == errno.EINPROGRESS:
            pass
    assert key not in reply
    assert SealedBox(one_time).decrypt(reply[6:]) == key


def test_a_locked_token_holds_no_key(token):
    laptop = Reference(token).pair().connect()
    audience = keys.audience(token.recovery_key)
    made = laptop.request(wire.FRESH, wire.key_request(STORE, audience, new_ids(1)))[-32:]
    held = [
        keys.key_encrypting_key(token.recovery_key),
        bytes(state.read_vault(token.home, PIN)[0]),
        laptop.session.to_laptop,
    ]
    passing = [made, keys.sealing_key(token.recovery_key), laptop.handshake.secret, PIN.encode()]

    def found():
        image = memory_of(token.keyd.pid)
        return [secret for secret in held + passing if secret in image]

    token.run("keyd", "status")
    assert found() == held
    token.run("keyd", "lock")
    assert found() == []
