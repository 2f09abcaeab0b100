"""keyiod and its client library, with a real token."""

import errno
import os
import random
import shutil
import socket
import sys
import time
from pathlib import Path

import pytest
from nacl.signing import SigningKey

from rig import Datagram, Laptop, processes, wait_until
from rig.token import PIN
from tests.link.helpers import STORE, Client, Presence, error_of, new_ids, now, watcher
from tests.reference import keys, state, wire

LEASE_S = 3
DEPARTURE_S = 3.5
RETURN_S = 1.5
POLL_BYTES = 43


@pytest.fixture
def relay(rig, token):
    return rig.relay(token)


@pytest.fixture
def relayed(rig, token, relay):
    """A laptop that has a session through the relay."""
    laptop = rig.laptop(token, relay)
    Client(laptop).wait_for("here")
    return laptop


def key_datagrams(relay, to_token):
    data = [each for each in relay.recorded if each.data[1] == wire.DATA]
    return [each for each in data if each.to_token == to_token and len(each.data) > POLL_BYTES + 1]


def test_fresh_keys_unseal_again(token, laptop):
    client = Client(laptop)
    for count in (0, 1, 9, 128):
        ids = new_ids(count)
        seals, made = client.fresh(ids)
        assert [seal[:16] for seal in seals] == ids and len(set(made)) == count
        assert client.unseal(seals) == made
    assert keys.unseal(token.recovery_key, STORE, seals[-1]) == made[-1]

    seals[77] = seals[77][:-1] + bytes([seals[77][-1] ^ 1])
    assert client.unseal(seals) == [*made[:77], None, *made[78:]]
    assert client.unseal(seals[:2], store=bytes(16)) == [None, None]
    assert error_of(client.fresh, new_ids(129)) == errno.EINVAL


def test_a_whole_call_is_sent_before_any_answer(relay, relayed):
    relay.drop = lambda datagram: not datagram.to_token and len(datagram.data) > POLL_BYTES
    client = Client(relayed)
    client.send("fresh", STORE, None, *new_ids(128))
    wait_until(lambda: len(key_datagrams(relay, True)) >= 32, "two rounds")
    relay.drop = lambda _: False
    assert len(client.result().split()) == 256
    assert max(len(each.data) for each in relay.recorded) <= 1200


def test_many_calls_over_a_bad_link(relay, relayed):
    seals, made = Client(relayed).fresh(new_ids(128))
    chance = random.Random(1)
    relay.drop = lambda _: chance.random() < 0.2
    relay.delay = lambda _: chance.uniform(0, 0.03)
    clients = [Client(relayed) for _ in range(8)]
    for turn, client in enumerate(clients):
        client.send("unseal", STORE, *seals[turn:])
    for turn, client in enumerate(clients):
        assert client.result().split() == [key.hex() for key in made[turn:]]


def test_departure_and_return(token, relay, relayed):
    watch, client = watcher(relayed), Client(relayed)
    token.freeze()
    left = now()
    assert error_of(client.fresh, new_ids(128)) == errno.ENOTCONN
    assert watch.next_other_than(Presence.HERE) == Presence.AWAY
    assert now() - left < DEPARTURE_S

    relay.recorded.clear()
    time.sleep(1)
    assert 1 <= len(relay.recorded) <= 4, "it only knocks"
    code, message = client.explain(errno.ENOTCONN)
    assert code == 3 and "does not answer" in message

    # Its socket is full of stale knocks, as after a long absence.
    ((peer, _),) = state.read_pairings(relayed.home)[1]
    for _ in range(1000):
        relay.inject(Datagram(True, wire.knock(peer.secret), relay.recorded[0].laptop))
    token.thaw()
    assert watch.event(RETURN_S) == Presence.HERE
    client.fresh(new_ids(1))


def test_a_restart_ends_the_lease_only_if_the_token_comes_up_locked(token, laptop):
    watch, client = watcher(laptop), Client(laptop)
    seals, made = client.fresh(new_ids(3))
    token.keyd.kill()
    token.start(unlocked=False)
    assert watch.next_other_than(Presence.HERE) == Presence.TOKEN_LOCKED

    token.run("keyd", "unlock", input=PIN)
    assert client.unseal(seals) == made
    assert watch.event() == Presence.HERE
    token.restart()
    assert client.unseal(seals) == made
    assert watch.event() == Presence.HERE


def test_the_lease_counts_from_the_challenge_not_the_answer(relay, relayed):
    watch = watcher(relayed)
    watch.event()
    assert watch.lease_end - now() > LEASE_S - 0.7
    relay.delay = lambda datagram: 0 if datagram.to_token else 0.7
    assert watch.event() == Presence.HERE
    assert watch.lease_end - now() <= LEASE_S - 0.7


def test_replays_reflections_and_a_flood_keep_nothing_open(relay, relayed):
    watch = watcher(relayed)
    watch.event()
    relay.drop = lambda _: True
    left, address = now(), relay.recorded[-1].laptop
    while error_of(watch.event, 0.05) == errno.EAGAIN:
        assert now() - left < DEPARTURE_S
        noise = [wire.header(kind) + os.urandom(64) for kind in range(8)]
        for data in [*(each.data for each in relay.recorded[:60]), *noise]:
            relay.inject(Datagram(False, data, address))
    assert watch.presence == Presence.AWAY
    relay.drop = lambda _: False
    assert watch.event(RETURN_S) == Presence.HERE


@pytest.mark.parametrize("has_token_key", [False, True])
def test_the_laptops_own_secrets_cannot_pose_as_its_token(token, laptop, has_token_key):
    ((peer, _),) = state.read_pairings(laptop.home)[1]
    signer = state.read_vault(token.home, PIN)[0] if has_token_key else SigningKey.generate()
    impostor = wire.Responder(peer.secret, peer.identity, signer)
    client = Client(laptop)
    client.call("lock", 1)
    token.keyd.stop()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as radio:
        radio.bind((token.host, token.port))
        client.call("lock", 0)
        for expected, answer in ((wire.KNOCK, impostor.offer), (wire.PROOF, impostor.accept)):
            while (received := radio.recvfrom(2000))[0][1] != expected:
                pass
            radio.sendto(answer(received[0]), received[1])
        assert client.watch().verdict() == (Presence.HERE if has_token_key else Presence.AWAY)


def test_locking_or_unbinding_on_the_token_ends_the_lease_at_once(token, laptop):
    watch, client = watcher(laptop), Client(laptop)
    token.run("keyd", "lock")
    assert client.status()["tokens"][0]["state"] == "locked"
    assert watch.next_other_than(Presence.HERE) == Presence.TOKEN_LOCKED
    assert error_of(client.fresh, new_ids(1)) == errno.ENOTCONN
    assert "keyd unlock" in client.explain(errno.ENOTCONN)[1]

    token.run("keyd", "unlock", input=PIN)
    client.fresh(new_ids(1))
    token.run("keyd", "unbind", state.read_bindings(token.home)[0].name)
    assert client.status()["tokens"][0]["state"] == "away"
    assert error_of(client.fresh, new_ids(1)) == errno.ENOTCONN


def test_a_manual_lock_is_silent_and_outlasts_a_restart(token, relay, relayed):
    watch = watcher(relayed)
    Client(relayed).call("lock", 1)
    assert watch.next_other_than(Presence.HERE) == Presence.MANUAL_LOCK
    wait_until(lambda: "not connected" in token.run("keyd", "status").stdout, "a farewell", 2)
    relay.recorded.clear()
    relayed.keyiod.kill()
    assert error_of(watch.event) == errno.ENOTCONN
    relayed.start()

    client = Client(relayed)
    assert error_of(client.fresh, new_ids(1)) == errno.ENOTCONN
    assert "zia unlock" in client.explain(errno.ENOTCONN)[1]
    assert client.status()["manual_lock"]
    time.sleep(0.5)
    assert relay.recorded == []
    client.call("lock", 0)
    client.fresh(new_ids(1))


def test_a_manual_lock_reaches_a_keyiod_with_another_runtime_directory(rig, laptop):
    cron = rig.device(Laptop)
    (cron.home / "state").symlink_to(laptop.home / "state")
    cron.start()
    watch, client = watcher(cron), Client(laptop)
    client.call("lock", 1)
    wait_until(lambda: watch.event() == Presence.MANUAL_LOCK, "the lock", DEPARTURE_S)
    client.call("lock", 0)
    assert watch.verdict() == Presence.HERE


def test_a_manual_lock_holds_even_if_it_cannot_be_saved(laptop):
    client = Client(laptop)
    (laptop.home / "state/manual-lock.tmp").mkdir()
    assert error_of(client.call, "lock", 1) == errno.EEXIST
    assert error_of(client.fresh, new_ids(1)) == errno.ENOTCONN
    client.call("lock", 0)
    client.fresh(new_ids(1))


def test_each_audience_goes_to_a_token_that_holds_it(rig, token, laptop):
    other, spare = rig.token(), rig.token(token.recovery_key)
    own, foreign = keys.audience(token.recovery_key), keys.audience(other.recovery_key)
    client = Client(laptop)
    assert error_of(client.fresh, new_ids(1), foreign) == errno.EACCES
    assert Client(laptop).watch(foreign).verdict() == Presence.WRONG_TOKEN

    laptop.pair(other)
    laptop.pair(spare)
    (seal,), (key,) = client.fresh(new_ids(1), foreign)
    assert keys.unseal(other.recovery_key, STORE, seal) == key
    seals, made = client.fresh(new_ids(1), own)
    token.run("keyd", "lock")
    assert client.unseal(seals) == made
    spare.run("keyd", "lock")
    assert Client(laptop).watch(own).verdict() == Presence.TOKEN_LOCKED
    assert Client(laptop).watch(foreign).verdict() == Presence.HERE


def test_a_new_store_belongs_to_the_token_that_was_paired_first(rig, token, laptop):
    def owner():
        (seal,), _ = client.fresh(new_ids(1))
        return seal[16:32]

    client, other = Client(laptop), rig.token()
    client.wait_for("here")
    laptop.pair(other)
    wait_until(lambda: client.status()["tokens"][1]["state"] == "here", "the second token")
    for _ in range(12):  # Over one round of polls, each has the longer lease in turn.
        assert owner() == keys.audience(token.recovery_key)
        time.sleep(0.1)
    token.run("keyd", "lock")
    assert owner() == keys.audience(other.recovery_key)


def test_status_and_errors_without_a_token(rig, token):
    laptop = rig.device(Laptop)
    client = Client(laptop, connect=False)
    assert error_of(client.call, "connect", 0) == errno.ENOTCONN
    client.call("connect", 1)
    assert client.status() == {"manual_lock": False, "tokens": []}
    assert error_of(client.fresh, new_ids(1)) == errno.ENXIO
    laptop.pair(token)
    client.wait_for("here")
    (shown,) = client.status()["tokens"]
    assert shown["address"] == token.address and shown["round_trip_ms"] >= 0


def test_a_frozen_keyiod_holds_no_caller_for_long(laptop):
    client = Client(laptop)
    seals, made = client.fresh(new_ids(2))
    laptop.keyiod.freeze()
    assert error_of(Client(laptop).status) == errno.ENOTCONN
    assert error_of(client.unseal, seals[:1]) == errno.ENOTCONN
    laptop.keyiod.thaw()
    assert client.unseal(seals[1:]) == made[1:], "a late reply is not taken for the next"


def test_stuck_and_garbled_callers_block_nobody(laptop):
    def connect():
        caller = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        caller.connect(str(laptop.home / "run/keyiod.socket"))
        return caller

    deaf_watch, client = watcher(laptop), Client(laptop)
    with connect(), connect() as deaf, connect() as garbled:
        garbled.send(b"nonsense")
        assert garbled.recv(100) == b""
        with pytest.raises(ConnectionError):
            for _ in range(100_000):
                deaf.send(bytes([1, 9]) + bytes(70))
        for turn in range(1001):
            client.call("lock", 1 - turn % 2)
    while error_of(deaf_watch.event, 0.2) is None:
        pass
    assert deaf_watch.presence == Presence.MANUAL_LOCK
    client.call("lock", 0)
    client.fresh(new_ids(1))


@pytest.mark.parametrize(("user", "served"), [(0, True), (65534, False)])
def test_sockets_serve_only_their_own_user(token, laptop, user, served):
    """The caller connects through a descriptor that root opened, so no mode bit is in its way."""
    script = """if True:
        import os, socket, sys
        path = os.open(sys.argv[1], os.O_PATH)
        os.seteuid(int(sys.argv[3]))
        caller = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        caller.connect(f"/proc/self/fd/{path}")
        try:
            caller.send(bytes.fromhex(sys.argv[2]))
            print(len(caller.recv(4096)))
        except ConnectionError:
            print(0)
    """
    for path, status in (
        (laptop.home / "run/keyiod.socket", "0109" + "00" * 70),
        (token.home / "state/keyd.socket", "01"),
    ):
        assert path.stat().st_mode & 0o777 == 0o600
        path.chmod(0o666)
        size = laptop.run(sys.executable, "-c", script, path, status, str(user)).stdout
        assert (int(size) > 0) == served


def keyiods(laptop):
    pids = processes.started_under(laptop.home)
    return [pid for pid in pids if processes.alive(pid) and name_of(pid) == "keyiod"]


def name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return None


@pytest.mark.parametrize("removed", ["home", "socket"])
def test_many_callers_start_one_keyiod_that_leaves_with_its_home(rig, removed):
    laptop = rig.device(Laptop)
    with open(laptop.home / "inherited", "w") as inherited:
        clients = [Client(laptop, connect=False, pass_fds=[inherited.fileno()]) for _ in range(8)]
    for client in clients:
        client.send("connect", 1)
    for client in clients:
        client.result()
        client.status()
    wait_until(lambda: len(keyiods(laptop)) == 1, "the losers to leave")
    (pid,) = keyiods(laptop)

    assert os.getsid(pid) == pid and os.readlink(f"/proc/{pid}/cwd") == "/"
    held = [os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()]
    assert not [name for name in held if "inherited" in name or "pipe" in name]
    second = laptop.run("keyiod", check=False)
    assert second.returncode == 1 and "another keyiod" in second.stderr

    if removed == "home":
        shutil.rmtree(laptop.home)
    else:
        (laptop.home / "run/keyiod.socket").unlink()
        clients[0].call("connect", 1)
        clients[0].status()
    wait_until(lambda: not processes.alive(pid), "keyiod to leave", 3)
    assert laptop.home.exists() == (removed == "socket")
