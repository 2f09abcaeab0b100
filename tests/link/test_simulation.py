"""What takes minutes or hours, on a simulated clock and radio (simulate.c)."""

import json
import subprocess

import pytest

from tests.link.helpers import PROGRAMS

HOUR = 3600


def simulate(seconds, *options, loss=0, round_trip=(2, 2)):
    arguments = map(str, [seconds, loss, *round_trip, *options])
    return json.loads(subprocess.check_output([PROGRAMS / "simulate", *arguments]))


def test_a_quiet_link_rekeys_without_locking():
    seen = simulate(HOUR)
    assert seen["false_locks"] == 0
    assert 120_000 <= seen["longest_session_ms"] < 125_000
    assert seen["datagrams"] < 2.1 * HOUR
    assert seen["code_life_ms"] == 600_000


def test_a_session_ends_if_rekeying_is_blocked():
    seen = simulate(HOUR, "knocks-lost")
    assert seen["false_locks"] > 0
    assert seen["longest_session_ms"] <= 180_000


@pytest.mark.parametrize("round_trip", [(0, 800), (800, 800)])
def test_a_bad_radio_locks_only_on_departure(round_trip):
    seen = simulate(6 * HOUR, loss=20, round_trip=round_trip)
    assert seen["false_locks"] == 0
    assert 0 < seen["laptop_wiped_after_ms"] <= 3000
    assert 0 < seen["token_wiped_after_ms"] <= 10_000 + round_trip[1]
    assert simulate(HOUR, loss=70, round_trip=round_trip)["false_locks"] > 0
