"""zia pair."""

import random

from rig import Laptop
from tests.link.helpers import Client, Presence, new_ids, refused, watcher
from tests.reference import state


def test_a_code_may_be_typed_in_several_ways(token, laptop):
    for spell in (lambda code: code.split("-"), lambda code: [code.replace("-", "") + "\r"]):
        laptop.zia("pair", *spell(token.pairing_code()), "--token", token.address)
    assert len(state.read_bindings(token.home)) == len(state.read_pairings(laptop.home)[1]) == 1
    watcher(laptop)


def test_mistakes_are_named_and_spare_the_code(rig, token):
    laptop, code = rig.device(Laptop), token.pairing_code()
    to = ("--token", token.address)
    for wrong in ("", code[:-1], code + "0", "abcd-efgh", "1" * 999):
        refused(laptop, "zia", "pair", wrong, *to, says="8 digits", code=2)
    refused(laptop, "zia", "pair", code, says="--token", code=2)
    refused(laptop, "zia", "pair", code, "--token", "a:b", says="not HOST:PORT", code=2)
    refused(laptop, "zia", "pair", code, *to, "--name", "a b", says="a name is", code=2)
    wrong = code[:-1] + "01"[code[-1] == "0"]
    refused(laptop, "zia", "pair", wrong, *to, says="wrong pairing code.*keyd pair")
    assert not (laptop.home / "state/laptop.pairings").exists()

    assert "'work'" in laptop.zia("pair", code, *to, "--name", "work").stdout
    assert "laptop: work (not connected)" in token.run("keyd", "status").stdout
    refused(laptop, "zia", "pair", code, *to, says="no token.*works once", code=3)


def test_a_name_with_both_kinds_of_address_reaches_a_token_on_ipv4(rig, token):
    laptop = rig.device(Laptop)
    hosts = laptop.home / "hosts"
    hosts.write_text("127.0.0.1 localhost\n::1 localhost\n")
    script = 'mount --bind "$0" /etc/hosts && exec "$@"'
    laptop.prefix = ["unshare", "--mount", "sh", "-c", script, str(hosts)]
    laptop.pair(token, f"localhost:{token.port}")
    assert state.read_pairings(laptop.home)[1][0][1] == token.address


def test_pairing_over_a_link_that_loses_each_first_try(rig, token):
    relay, seen = rig.relay(token), set()

    def is_first(datagram):
        first = datagram.data not in seen
        seen.add(datagram.data)
        return first

    relay.drop = is_first
    relay.delay = lambda _: random.uniform(0, 0.1)
    laptop = rig.laptop(token, relay)
    relay.drop = lambda _: False
    Client(laptop).wait_for("here")


def test_a_running_keyiod_learns_of_a_token_and_keeps_the_others(rig, token):
    laptop = rig.laptop()
    watch = Client(laptop).watch()
    assert watch.event() == Presence.UNPAIRED
    laptop.pair(token)
    assert watch.verdict() == Presence.HERE
    laptop.pair(rig.token())
    Client(laptop).fresh(new_ids(1))
    assert [watch.event(), watch.event()] == [Presence.HERE] * 2


def test_a_damaged_file_is_named_and_kept(token, laptop):
    laptop.keyiod.stop()
    path = laptop.home / "state/laptop.pairings"
    path.write_bytes(damaged := path.read_bytes()[:-1])
    refused(laptop, "keyiod", says="laptop.pairings is damaged.*pair again")
    refused(laptop, "zia", "pair", "1234-5678", "--token", token.address, says="damaged")
    assert path.read_bytes() == damaged
