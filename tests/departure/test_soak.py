"""Departures at random moments under real work. scripts/soak runs many more of them."""

import collections
import os
import random
import sys
import time

import pytest

from tests.departure import soak_work
from tests.mount.trees import snapshot

DEPARTURES = int(os.environ.get("ZIA_SOAK_DEPARTURES", "30"))
# Enough in the cache that securing and restoring last long enough to be interrupted.
BALLAST_MIB = 64


class Owner:
    """Each way of leaving starts and ends with the mount open."""

    def __init__(self, token, laptop, mount):
        self.token, self.laptop, self.mount = token, laptop, mount
        self.turned_back = collections.Counter()

    def lock(self):
        with self.mount.locked():
            time.sleep(random.uniform(0, 0.05))

    def turn_back(self, command, leaving, opposite):
        """Gives the opposite command as soon as the first has had an effect."""
        first = self.laptop.spawn("zia", command)
        while (state := self.mount.state) == leaving:
            pass
        self.turned_back[state] += 1
        self.laptop.zia(opposite)
        first.kill()
        first.communicate()

    def return_while_securing(self):
        self.turn_back("lock", "unlocked", "unlock")

    def leave_while_restoring(self):
        self.laptop.zia("lock")
        self.turn_back("unlock", "locked", "lock")
        self.laptop.zia("unlock")

    def kill_keyiod(self):
        self.laptop.keyiod.kill()
        self.mount.wait_for("securing", "locked")
        self.laptop.start()

    def walk_away(self):
        self.token.freeze()
        self.mount.wait_for("securing", "locked")
        self.token.thaw()

    def ways(self):
        """All of them in every twenty-five, in a random order."""
        quick = [self.lock, self.return_while_securing, self.leave_while_restoring]
        while True:
            yield from random.sample([*quick * 7, *[self.kill_keyiod] * 3, self.walk_away], 25)


@pytest.mark.concurrent
@pytest.mark.timeout(120 + 2 * DEPARTURES)
def test_work_survives_departures(token, laptop, mount):
    ballast = os.urandom(BALLAST_MIB << 20)
    (mount.path / "ballast").write_bytes(ballast)
    stop, workers = laptop.home / "stop", {}
    for kind in soak_work.KINDS:
        (mount.path / kind).mkdir()
        with open(laptop.home / f"{kind}.rounds", "w") as rounds:
            command = (sys.executable, soak_work.__file__, kind, stop)
            workers[kind] = laptop.spawn(*command, cwd=mount.path / kind, stdout=rounds)

    def rounds_done():
        return {kind: len((laptop.home / f"{kind}.rounds").read_text().split()) for kind in workers}

    owner = Owner(token, laptop, mount)
    ways = owner.ways()
    while (
        mount.status()["departures"] < DEPARTURES
        or min(rounds_done().values()) < 2
        or not (owner.turned_back["securing"] and owner.turned_back["restoring"])
    ):
        time.sleep(random.uniform(0, 0.2))
        next(ways)()
        mount.wait_for("unlocked")
        for kind, worker in workers.items():
            assert worker.poll() is None, f"{kind}: {worker.stderr.read()}"

    stop.touch()
    for kind, worker in workers.items():
        assert worker.wait() == 0, f"{kind}: {worker.stderr.read()}"
    print(f"\n{mount.status()['departures']} departures; rounds of work: {rounds_done()}")
    print(f"turned back while: {dict(owner.turned_back)}")
    assert (mount.path / "ballast").read_bytes() == ballast
    cached = snapshot(mount.path)
    mount.remount()
    assert snapshot(mount.path) == cached
