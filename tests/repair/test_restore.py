"""zia path, and the steps of docs/repair.md as they are written there."""

import os
import re

import pytest

from rig import REPO
from tests.repair.helpers import LONG_NAME, batch_of, data, describe


def follow(scene, heading, **variables):
    """Runs the first example under a heading."""
    section = (REPO / "docs/repair.md").read_text().split(f"## {heading}\n")[1]
    script = re.search(r"```sh\n(.*?)```", section, re.S)[1]
    variables |= {"STORE": scene.store, "BACKUP": scene.laptop.home / "backup"}
    scene.laptop.run("bash", "-euc", script, env=scene.laptop.env | variables)
    return variables["BACKUP"]


def test_paths_map_both_ways(scene):
    names = list(scene.populate())
    stored = [str(scene.stored(name).relative_to(scene.store)) for name in names]

    def path(*arguments):
        return scene.laptop.zia("path", *arguments).stdout.splitlines()

    assert path(scene.store, *(scene.top / name for name in names)) == stored
    scene.mount.unmount()
    assert path(scene.store, *names) == stored
    assert path(scene.store, *(f"/./{name}/" for name in names)) == stored
    assert path("--plain", scene.store, *stored) == names
    assert path("--plain", scene.store, *(scene.store / each for each in stored)) == names


def test_what_an_entry_needs(scene):
    scene.populate()
    (scene.top / "dir/far").rename(scene.top / LONG_NAME)
    link = scene.stored(LONG_NAME)
    said = scene.laptop.zia("path", scene.store, LONG_NAME).stderr
    assert {scene.store / each for each in re.findall(r"needs (.*)", said)} == {
        scene.store / "zia.meta/long" / link.name,
        scene.store / "zia.meta/long" / os.readlink(link),
        batch_of(scene.store, scene.store),
        batch_of(scene.store, scene.stored("dir")),
    }


def test_paths_that_cannot_be_mapped(scene):
    scene.populate()
    for arguments, words in (
        ((scene.store, "gone/file"), "restore that directory whole"),
        ((scene.store, "dir/../dir"), "without '..'"),
        ((scene.store, "dir/link/file"), "symbolic links"),
        ((scene.store, "n" * 256), "too long"),
        (("--plain", scene.store, "A" * 43), "not one of this store's"),
    ):
        result = scene.laptop.zia("path", *arguments, check=False)
        assert (result.returncode, result.stdout) == (1, "") and words in result.stderr


def test_a_backup_taken_while_locked_is_whole(scene):
    scene.populate()
    with (scene.top / "sparse").open("wb") as file:
        file.truncate(8 << 20)
    os.link(scene.top / "dir/file", scene.top / "hard")
    tree = describe(scene.top)
    with scene.mount.locked():
        backup = follow(scene, "Backing up")
    scene.laptop.zia("fsck", backup)
    copy = scene.laptop.mount(backup).path
    assert describe(copy) == tree
    assert (copy / "hard").stat().st_nlink == 2 and (copy / "sparse").stat().st_blocks < 1000


@pytest.mark.parametrize("name", [f"dir/{LONG_NAME}", "dir/sub"], ids=["file", "directory"])
def test_restoring_what_was_deleted(scene, name):
    tree = scene.populate()
    long_name = scene.stored(f"dir/{LONG_NAME}").name
    follow(scene, "Backing up")
    scene.laptop.run("rm", "-r", scene.top / name)
    (scene.top / "newer").write_bytes(data(0))
    scene.mount.unmount()
    (scene.store / "zia.meta/long" / long_name).unlink(missing_ok=True)
    follow(scene, "Restoring one file", FILE=name)
    scene.assert_sound()
    scene.mount.mount()
    assert (scene.top / "newer").read_bytes() == data(0)
    (scene.top / "newer").unlink()
    assert describe(scene.top) == tree
