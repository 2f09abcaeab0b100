"""The laptop in the guest: paired, mounted, and with every image of it kept for the search."""

import json
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rig import wait_until
from tests.ram import known_keys
from tests.ram.cable import TOKEN_HOST, TOKEN_PORT
from tests.ram.markers import Case
from tests.ram.workload import Workload
from tests.reference.store import Store

MOUNTPOINT = "/home/mnt"


@dataclass
class Findings:
    """Each count is by case or kind, and by who holds the page."""

    markers: Counter
    keys: Counter
    schedules: Counter

    def pages(self, cases, owners=None):
        return {
            (case.name, owner): count
            for (case, owner), count in self.markers.items()
            if case in cases and (owners is None or owner in owners)
        }

    def kinds_of_key(self):
        return {kind for kind, _ in self.keys}


class GuestLaptop:
    def __init__(self, machine, token, relay, report):
        self.machine, self.token, self.relay, self.report = machine, token, relay, report
        self.root, self.user = machine.root, machine.user
        self.work = Workload(machine.calls, MOUNTPOINT)
        self.images = {}
        self.keys = {}

    def mount(self, *options):
        self.user.run(f"zia pair {self.token.pairing_code()} --token {TOKEN_HOST}:{TOKEN_PORT}")
        self.user.run(f"mkdir {MOUNTPOINT}")
        self.user.run(f"mount.ziafs store {MOUNTPOINT} " + "".join(f" -o {o}" for o in options))
        self.wait_for("unlocked")
        return self

    def status(self):
        return json.loads(self.user.run(f"zia status --json {MOUNTPOINT}"))

    def wait_for(self, state):
        wait_until(lambda: self.status()["state"] == state, state, timeout=30)

    def wait_for_waiting(self, count):
        wait_until(lambda: self.status()["waiting"] >= count, f"{count} calls to wait")

    def wait_for_exit(self, *pids):
        """Asks with a built-in of the shell: a new process would reuse free pages."""
        alive = " || ".join(f"kill -0 {pid}" for pid in pids)
        wait_until(lambda: self.root.attempt(alive)[0], "ziafs to end", timeout=60)

    def leave(self):
        self.relay.drop = lambda _: True
        self.wait_for("locked")

    def come_back(self):
        self.relay.drop = lambda _: False
        self.wait_for("unlocked")

    def use(self):
        """The whole workload."""
        self.learn_session_keys()
        self.work.fill()
        self.learn_keys()
        self.work.discard()

    def learn_keys(self):
        """From a copy of the store as it is now. Deleting a file takes its salt away."""
        self.root.run("sync -f /home")
        with self.machine.paused():
            copy = tempfile.mkdtemp(dir=self.machine.disk.parent)
            command = ["debugfs", "-c", "-R", f"rdump store {copy}", self.machine.disk]
            subprocess.run(command, check=True, capture_output=True)
            self.store = Store(Path(copy, "store"), self.token.recovery_key)
            self.keys |= known_keys.stored_keys(self.store)

    def learn_session_keys(self):
        image = self.machine.image()
        with self.machine.paused():
            found = known_keys.session_keys(image, list(self.relay.recorded))
        assert len(found) >= 2, "an unlocked laptop has a session key for each direction"
        self.keys |= found

    def take_image(self, title):
        self.images[title] = self.machine.image()

    def search(self):
        """Ends the guest, and returns the findings for each image in order."""
        self.learn_keys()
        self.machine.switch_off()
        for image in self.images.values():
            self.keys |= known_keys.sealed_keys(self.store, image.data)
            self.keys |= known_keys.cached_file_keys(self.store, image.data)
        results = []
        for title, image in self.images.items():
            markers = Counter({k: n for k, n in image.markers().items() if k[0] != Case.filler})
            results.append(Findings(markers, image.keys(self.keys), image.schedules()))
            self.report.add(title, results[-1], Counter(self.keys.values()))
        return results
