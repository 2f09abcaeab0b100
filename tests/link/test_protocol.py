"""The real token, against a laptop that was written from docs/wire-protocol.md."""

import os
import subprocess

import pytest
from nacl.signing import SigningKey

from rig.token import PIN
from tests.link.helpers import PROGRAMS, STORE, Radio, Reference, new_ids
from tests.reference import keys, state, wire


@pytest.fixture
def reference(token):
    return Reference(token).pair().connect()


def spoiled(datagram):
    """The datagram with each byte changed in turn, cut at every length, and lengthened."""
    places = range(len(datagram))
    changed = [datagram[:at] + bytes([datagram[at] ^ 0x10]) + datagram[at + 1 :] for at in places]
    cut = [datagram[:at] for at in places]
    return [*changed, *cut, datagram + b"\0", datagram + bytes(1300)]


def other_code(code):
    return str((int(code[0]) + 1) % 10) + code[1:]


def test_cpace_matches_the_cfrg_vector():
    """The ristretto255 vector of draft-irtf-cfrg-cpace, in its initiator-responder form."""
    inputs = [
        "Password",
        "oc\x0bB_responder\x0bA_initiator",
        "ADa",
        "ADb",
        "7e4b4791d6a8ef019b936c79fb7f2c57",
        "da3d23700a9e5699258aef94dc060dfda5ebb61f02a5ea77fad53f4ff0976d08",
        "d2316b454718c35362d83d69df6320f38578ed5984651435e2949762d900b80d",
    ]
    key = (
        "4c5469a16b2364c4b944ebc1a79e51d1674ad47db26e8718154f59faebfaa52d"
        "8346f30aa58377117eb20d527f2cbc5c76381f7fd372e89df8239f87f2e02ed1"
    )
    assert subprocess.check_output([PROGRAMS / "run_cpace", *inputs], text=True).split() == [
        "d40fb265a7abeaee7939d91a585fe59f7053f982c296ec413c624c669308f87a",
        "08bcf6e9777a9c313a3db6daa510f2d398403319c2341bd506a92e672eb7e307",
        key,
        key,
    ]


def test_keys_and_files_are_as_documented(token, reference):
    audience, ids = keys.audience(token.recovery_key), new_ids(8)
    assert reference.handshake.audiences == [(audience, 0)]

    answer = wire.Fields(reference.request(wire.FRESH, wire.key_request(STORE, audience, ids)))
    assert answer.number(1) == 0
    made = [(answer.take(108), answer.take(32)) for _ in ids]
    assert [seal[:16] for seal, _ in made] == ids
    assert len({key for _, key in made}) == 8
    assert all(keys.unseal(token.recovery_key, STORE, seal) == key for seal, key in made)

    signer, held = state.read_vault(token.home, PIN)
    assert bytes(signer.verify_key) == reference.peer.identity
    assert held == [(audience, 0, keys.key_encrypting_key(token.recovery_key))]
    assert state.read_bindings(token.home) == [
        wire.Peer("reference", bytes(reference.signer.verify_key), reference.peer.secret)
    ]


def test_a_seal_is_bound_to_store_id_audience_and_generation(token, reference):
    audience, key = keys.audience(token.recovery_key), os.urandom(32)
    seal = keys.seal(token.recovery_key, STORE, os.urandom(16), key)
    newer = keys.seal(token.recovery_key, STORE, os.urandom(16), key, generation=1)

    def unseal(seal, store=STORE, audience=audience):
        return reference.request(wire.UNSEAL, wire.key_request(store, audience, [seal]))

    assert unseal(seal) == b"\0\1" + key
    for wrong in [*spoiled(seal)[:108], newer]:
        assert unseal(wrong) == bytes(34)
    assert unseal(seal, store=os.urandom(16)) == bytes(34)
    assert unseal(seal, audience=os.urandom(16)) == bytes([wire.NO_AUDIENCE])


def test_a_later_generation_opens_the_earlier_ones(token):
    token.keyd.stop()
    key = keys.key_encrypting_key(token.recovery_key, 5)
    audience = keys.audience(token.recovery_key)
    state.write_vault(token.home, PIN, SigningKey.generate(), [(audience, 5, key)])
    token.start()
    reference = Reference(token).pair().connect()

    seals = [keys.seal(token.recovery_key, STORE, bytes(16), bytes(32), n) for n in range(8)]
    answer = reference.request(wire.UNSEAL, wire.key_request(STORE, audience, seals))
    assert list(answer[1::33]) == [1, 1, 1, 1, 1, 1, 0, 0]


def test_strangers_get_silence(rig, token, reference):
    neighbour = Reference(rig.token()).pair()
    noise = [wire.header(kind) + os.urandom(size) for kind in range(22) for size in (0, 32, 200)]
    knocks = [wire.knock(secret) for secret in (neighbour.peer.secret, bytes(32))]
    stranger = Radio(token)
    assert stranger.answers_to(*noise, *knocks, wire.Pairing("1234-5678").start) == []
    assert len(stranger.answers_to(wire.knock(reference.peer.secret))) == 1


def test_each_datagram_counts_only_whole_and_once(reference):
    def only_answer(datagram):
        assert reference.answers_to(*spoiled(datagram)) == []
        return reference.ask(datagram)

    knock = wire.knock(reference.peer.secret)
    offer = only_answer(knock)
    handshake = wire.Handshake(reference.peer, offer)
    proof = handshake.proof(reference.signer)
    accept = only_answer(proof)
    assert reference.ask(proof) == accept, "the first might have been lost"
    reference.session = handshake.finish(accept)
    poll = reference.session.encrypt(wire.POLL)
    answer = only_answer(poll)

    assert reference.answers_to(knock, proof, poll) == [], "replayed"
    assert reference.answers_to(offer, accept, answer) == [], "reflected"
    assert reference.request(wire.POLL) == b""


def test_a_recording_does_nothing_after_a_restart(token, reference):
    handshake = reference.begin_handshake()
    proof = handshake.proof(reference.signer)
    poll = handshake.finish(reference.ask(proof)).encrypt(wire.POLL)
    token.restart()
    reference.begin_handshake()
    assert reference.answers_to(proof, poll) == []
    reference.connect()


def test_reordering_is_accepted_within_the_window(reference):
    def poll(counter):
        reference.session.counter = counter
        return len(reference.answers_to(reference.session.encrypt(wire.POLL)))

    assert [poll(n) for n in (5000, 4999, 3977, 3976, 4999, 3977)] == [1, 1, 1, 0, 0, 0]
    # These share their places in the window with counters that have been seen.
    assert [poll(n) for n in (6030, 6024, 6023, 6024, 5000)] == [1, 1, 1, 0, 0]


def test_the_pairing_secret_is_not_enough_to_connect(reference):
    thief, identity = SigningKey.generate(), bytes(reference.signer.verify_key)
    handshake = reference.begin_handshake()
    assert reference.answers_to(handshake.proof(thief), handshake.proof(thief, identity)) == []
    handshake.finish(reference.ask(handshake.proof(reference.signer, extension=b"certificate")))


def test_the_old_session_lasts_until_the_new_one_is_used(reference):
    old, handshake = reference.session, reference.begin_handshake()
    new = handshake.finish(reference.ask(handshake.proof(reference.signer)))
    polls = [session.encrypt(wire.POLL) for session in (old, new, old)]
    assert [len(reference.answers_to(poll)) for poll in polls] == [1, 1, 0]


def test_malformed_requests_get_no_answer(token, reference):
    audience = keys.audience(token.recovery_key)
    good = wire.key_request(STORE, audience, new_ids(8))
    bad = [
        (wire.FRESH, wire.key_request(STORE, audience, new_ids(9))),
        (wire.FRESH, good[:-1]),
        (wire.FRESH, good + b"\0"),
        (wire.UNSEAL, good),
        (wire.POLL, b"\0"),
        (99, b""),
    ]
    assert reference.answers_to(*(reference.session.encrypt(*each) for each in bad)) == []
    assert len(reference.request(wire.FRESH, good)) == 1 + 8 * 140


def test_unbinding_ends_one_laptop_for_good(token, reference):
    other = Reference(token).pair().connect()
    assert other.name == "reference-2"
    token.run("keyd", "unbind", "reference")
    (farewell,) = reference.answers_to(reference.session.encrypt(wire.POLL))
    assert reference.session.decrypt(farewell) == (wire.CLOSE, 0, bytes([wire.UNBOUND]))
    assert other.request(wire.POLL) == b""

    token.restart()
    assert reference.answers_to(wire.knock(reference.peer.secret)) == []
    other.connect()


def test_a_locked_token_says_only_that(token, reference):
    handshake = reference.begin_handshake()
    token.run("keyd", "lock")
    knock = wire.knock(reference.peer.secret)
    farewell, notice = reference.answers_to(
        reference.session.encrypt(wire.POLL), handshake.proof(reference.signer), knock
    )
    assert reference.session.decrypt(farewell) == (wire.CLOSE, 0, bytes([wire.LOCKED]))
    expected = wire.header(wire.NOTICE) + knock[2:18] + bytes([wire.LOCKED])
    assert notice == wire.with_mac(expected, reference.peer.secret)
    token.run("keyd", "unlock", "--pin-file", token.pin_file)
    reference.connect()


@pytest.mark.parametrize("guesses", [2, 3])
def test_a_code_allows_three_tries(token, guesses):
    code, guesser, owner = token.pairing_code(), Reference(token), Reference(token)
    early = owner.request_pairing(code)
    for _ in range(guesses):
        request = guesser.request_pairing(other_code(code))
        refusal = wire.header(wire.REFUSAL) + guesser.pairing.sid + bytes([wire.WRONG_CODE])
        assert guesser.answers_to(request, request) == [refusal] * 2, "a repeat is no new try"
    answers = owner.answers_to(early)
    assert [answer[1] for answer in answers] == ([wire.WELCOME] if guesses < 3 else [])


def test_one_exchange_is_one_guess(token):
    laptop = Reference(token)
    right = laptop.request_pairing(token.pairing_code())
    refusal = laptop.ask(right[:-1] + bytes([right[-1] ^ 1]))
    assert refusal[1] == wire.REFUSAL
    assert laptop.ask(right) == refusal


def test_a_code_works_once_and_recordings_use_no_tries(token):
    code, laptop = token.pairing_code(), Reference(token)
    recorded = [laptop.request_pairing(code) for _ in range(3)]
    laptop.pair(code)
    assert laptop.answers_to(wire.Pairing(code).start, *recorded) == []

    code = token.pairing_code()
    assert laptop.answers_to(*recorded) == []
    laptop.pair(code).connect()
    assert len(state.read_bindings(token.home)) == 1


def test_pairing_refuses_a_neutral_share_and_a_hostile_name(token):
    code, laptop = token.pairing_code(), Reference(token)
    start = wire.header(wire.START) + bytes(48)
    share = laptop.ask(start)[18:]
    assert laptop.answers_to(wire.header(wire.REQUEST) + bytes(48) + share + bytes(60)) == []
    assert laptop.ask(laptop.request_pairing(code, "a\x1b[2J;rm"))[1] == wire.REFUSAL
    laptop.pair(code)


def test_a_full_token_says_so(token):
    laptops = [Reference(token).pair(name=f"{n:032}") for n in range(16)]
    token.restart()
    extra = Reference(token)
    refusal = extra.ask(extra.request_pairing(token.pairing_code()))
    assert (refusal[1], refusal[-1]) == (wire.REFUSAL, wire.CANNOT_BIND)
    for laptop in laptops:
        laptop.connect()
    assert token.run("keyd", "status").stdout.count("connected from") == 16
    token.run("keyd", "unbind", laptops[7].name)
    extra.pair().connect()
