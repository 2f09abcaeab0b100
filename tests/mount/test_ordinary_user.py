"""The whole story, without root."""

import os

import pytest

from rig import Laptop, kernel, processes

pytestmark = pytest.mark.ordinary_user


def test_pair_mount_leave_and_return(rig, token):
    # No keyiod is running: the commands start it.
    laptop = rig.device(Laptop)
    laptop.pair(token)
    mount = laptop.mount()
    assert laptop.run("id", "-u").stdout != "0\n"
    assert {"nosuid", "nodev"} <= kernel.mount_at(mount.path).options

    def shell(script):
        return laptop.spawn("sh", "-ec", f'cd "$0"; {script}', mount.path)

    made = shell("mkdir d; echo secret >d/f; ln -s d/f l; chmod 400 d/f; chmod 500 d; cat l")
    assert made.communicate() == ("secret\n", "")
    token.freeze()
    mount.wait_for("locked")
    reader = shell("cat l")
    mount.wait_for_callers(1)
    token.thaw()
    assert reader.communicate() == ("secret\n", "")
    mount.remount()
    assert shell("cat l").communicate() == ("secret\n", "")


def test_demo_needs_no_input_and_leaves_nothing(rig):
    laptop = rig.device(Laptop)
    scratch = laptop.directory("tmp")
    result = laptop.zia("demo", env=laptop.env | {"TMPDIR": str(scratch)})
    assert "locked" in result.stdout
    assert kernel.mounts_under(rig.root) == []
    assert os.listdir(scratch) == []
    assert processes.started_under(rig.root) == []
    assert laptop.status()["tokens"] == []
