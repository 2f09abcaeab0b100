"""Two Syncthing instances, in a network namespace that has only loopback."""

import os
import shutil
import time

import pytest

from rig.device import Daemon
from tests.mount.trees import populate, snapshot
from tests.sync.pair import Pair, eventually, texts

pytestmark = pytest.mark.timeout(150)

PATIENCE_S = 40
DEVICE = """<device id="{id}"><address>tcp://127.0.0.1:{port}</address></device>"""
CONFIG = """<configuration version="36">
  <folder id="store" path="{store}" type="sendreceive" rescanIntervalS="1" fsWatcherEnabled="false">
    <minDiskFree unit="%">0</minDiskFree>
    <maxConflicts>-1</maxConflicts>
    <pullerPauseS>1</pullerPauseS>
    {devices}
  </folder>
  {devices}
  <gui enabled="false"/>
  <options>
    <listenAddress>tcp://127.0.0.1:{port}</listenAddress>
    <globalAnnounceEnabled>false</globalAnnounceEnabled>
    <localAnnounceEnabled>false</localAnnounceEnabled>
    <relaysEnabled>false</relaysEnabled>
    <natEnabled>false</natEnabled>
    <stunKeepaliveStartS>0</stunKeepaliveStartS>
    <urAccepted>-1</urAccepted>
    <crashReportingEnabled>false</crashReportingEnabled>
    <autoUpgradeIntervalH>0</autoUpgradeIntervalH>
    <startBrowser>false</startBrowser>
    <reconnectionIntervalS>5</reconnectionIntervalS>
  </options>
</configuration>"""


class Syncthing:
    def __init__(self, mount, network, port):
        self.mount, self.network, self.port = mount, network, port
        self.home = f"--home={mount.laptop.home}/syncthing"
        run = mount.laptop.run
        run(*network, "syncthing", "generate", self.home, "--no-default-folder")
        self.id = run(*network, "syncthing", "serve", self.home, "--device-id").stdout.strip()

    def configure(self, instances):
        devices = "".join(DEVICE.format(id=each.id, port=each.port) for each in instances)
        config = CONFIG.format(store=self.mount.store, devices=devices, port=self.port)
        (self.mount.laptop.home / "syncthing/config.xml").write_text(config)
        (self.mount.store / ".stignore").write_text("/zia.meta/writers\n")

    def start(self):
        options = [self.home, "--no-browser", "--no-restart", "--no-upgrade"]
        self.daemon = Daemon(self.mount.laptop, *self.network, "syncthing", "serve", *options)


@pytest.fixture
def instances(rig, token):
    pair = Pair(rig, token)
    holder = token.spawn("unshare", "--net", "sh", "-ec", "ip link set lo up; echo up; exec cat")
    assert holder.stdout.readline() == "up\n"
    network = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
    both = [Syncthing(pair.here, network, 22001), Syncthing(pair.there, network, 22002)]
    for instance in both:
        instance.configure(both)
        instance.start()
    return both


def test_two_laptops_work_together_and_apart(instances):
    here, there = (instance.mount.path for instance in instances)

    def converge(source, copy):
        eventually(lambda: snapshot(copy), snapshot(source), PATIENCE_S)

    populate(here)
    # Syncthing does not carry hard links.
    (here / "papers/hard").unlink()
    (here / "papers" / ("n" * 255)).write_text("long name")
    converge(here, there)

    instances[1].daemon.stop()
    for root, word in ((here, "here"), (there, "there")):
        (root / "note").write_text(word)
        (root / "both").mkdir()
        (root / "both/same").write_text(word)
        time.sleep(0.02)
    (there / "papers/drafts/long").rename(there / "moved")
    shutil.rmtree(there / "papers/drafts")
    instances[1].start()

    def versions(directory, prefix):
        return sorted(path.read_text() for path in directory.glob(f"{prefix}*"))

    for root in (here, there):
        eventually(lambda root=root: versions(root, "note"), ["here", "there"], PATIENCE_S)
        eventually(lambda root=root: versions(root / "both", "s"), ["here", "there"], PATIENCE_S)
    converge(there, here)
    assert texts(here / "papers") == {"empty": "", "n" * 255: "long name"}

    (conflict,) = here.glob("note.sync-conflict-*")
    conflict.rename(here / "note")
    shutil.rmtree(here / "both")
    converge(here, there)
    assert sorted(os.listdir(there)) == ["moved", "note", "papers", "soft"]
