"""Harm to keys, names, links, attributes and settings: what a mount does, and what fsck does."""

import os
import shutil
from pathlib import Path

import pytest

from tests.reference.keys import SEALED_BYTES, seal
from tests.repair.helpers import (
    LONG_NAME,
    assert_eio,
    batch_of,
    data,
    describe,
    flip,
    keyfile,
    respell,
)


@pytest.fixture
def tree(scene):
    """What the store held when it was unmounted and found sound."""
    tree = scene.populate()
    scene.mount.unmount()
    scene.assert_sound()
    return tree


def repaired(scene):
    scene.repair()
    scene.mount.mount()
    tree = describe(scene.top)
    scene.mount.unmount()
    return tree


def plant_link(path, bait):
    """Moves an entry out of the store, and leaves a link to it."""
    path.rename(bait)
    path.symlink_to(bait)


def without(tree, *names):
    return {key: entry for key, entry in tree.items() if not key.startswith(names)}


def test_a_batch_stands_in_for_a_bad_keyfile(scene, tree):
    path = keyfile(scene.stored("dir"))
    right = path.read_bytes()
    path.chmod(0o600)
    for harm in (
        lambda: path.write_bytes(b""),
        lambda: flip(path, 100),
        lambda: path.write_bytes(keyfile(scene.store).read_bytes()),
        lambda: plant_link(path, scene.laptop.home / "bait"),
    ):
        harm()
        scene.mount.mount()
        assert describe(scene.top) == tree
        scene.mount.unmount()
        assert scene.faults() == {scene.fault("dir", path)}
        scene.repair()
        assert not path.is_symlink() and path.read_bytes() == right
        path.chmod(0o600)


def test_lost_keyfiles_are_found_by_trial(scene):
    scene.populate()
    (scene.top / "only/directories").mkdir(parents=True)
    (scene.top / "dir/other").rename(scene.top / "only/directories/moved")
    tree = describe(scene.top)
    scene.mount.unmount()
    names = ("dir", "only", "only/directories")
    lost = {name: keyfile(scene.stored(name)) for name in names} | {"": keyfile(scene.store)}
    for path in lost.values():
        path.unlink()
    scene.mount.mount()
    assert_eio(Path.read_bytes, scene.top / "dir/file")
    scene.mount.unmount()
    assert scene.faults() == {scene.fault(name, path) for name, path in lost.items()}
    assert repaired(scene) == tree


def test_keyfiles_stand_in_for_a_bad_batch(scene):
    scene.populate()
    # The walk meets this file before the only keyfile that has its key.
    (scene.top / "dir/sub/deep").rename(scene.top / "moved")
    tree = describe(scene.top)
    scene.mount.unmount()
    batch = batch_of(scene.store, scene.stored("dir"))
    for harm in (
        lambda: flip(batch, 15),
        lambda: flip(batch, SEALED_BYTES + 70),
        lambda: os.truncate(batch, SEALED_BYTES),
        lambda: os.truncate(batch, 0),
        batch.unlink,
    ):
        harm()
        assert scene.faults() == {scene.fault("", batch)}
        scene.repair()
        assert scene.reader.read(scene.stored("moved")) == data("dir/sub/deep")
    assert repaired(scene) == tree


@pytest.mark.parametrize("origin", ["store", "audience", "here"])
def test_a_foreign_key_is_never_used(rig, scene, token, tree, origin):
    """A planted key would let whoever holds it read new files. A seal made here is the control."""
    directory = scene.stored("dir/sub")
    key_id = os.urandom(15) + b"\0"
    recovery_key = token.recovery_key
    if origin == "audience":
        stranger = rig.device(type(token))
        stranger.init()
        recovery_key = stranger.recovery_key
    store_id = os.urandom(16) if origin == "store" else scene.reader.id
    own, planted = keyfile(directory), directory / f"zia.key.{key_id.hex()}"
    own.unlink()
    planted.write_bytes(seal(recovery_key, store_id, key_id, os.urandom(32)))
    scene.mount.mount()
    if origin == "here":
        (scene.top / "dir/sub/new").write_text("secret")
        return
    assert_eio(Path.write_text, scene.top / "dir/sub/new", "secret")
    assert_eio(Path.read_bytes, scene.top / "dir/sub/deep")
    assert planted.name in scene.laptop.log()
    scene.mount.unmount()
    assert scene.faults() == {scene.fault("dir/sub", path) for path in (own, planted)}
    assert repaired(scene) == tree


def test_a_key_that_is_gone_leaves_its_files_untouched(scene, tree):
    directory, deep = scene.stored("dir/sub"), scene.stored("dir/sub/deep")
    index = int(keyfile(directory).name[-2:], 16)
    batch = batch_of(scene.store, directory)
    flip(batch, index * SEALED_BYTES + 70)
    keyfile(directory).unlink()
    assert scene.faults() == {scene.fault("", batch), scene.fault("dir/sub/?", deep)}
    assert repaired(scene) == without(tree, "dir/sub/")


def test_planted_links_are_not_followed(scene, tree):
    names = ("dir/other", "dir/sub")
    stored = {name: scene.stored(name) for name in names}
    outside = scene.laptop.directory("outside")
    for name, path in stored.items():
        plant_link(path, outside / Path(name).name)
    bait = describe(outside)
    scene.mount.mount()
    assert (scene.top / "dir/link").read_bytes() == data("dir/file")
    assert_eio(Path.read_bytes, scene.top / "dir/other")
    assert_eio(Path.write_text, scene.top / "dir/other", "secret")
    assert_eio(Path.write_text, scene.top / "dir/sub/new", "secret")
    assert all(path.name in scene.laptop.log() for path in stored.values())
    scene.mount.unmount()
    assert scene.faults() == {scene.fault(*each) for each in stored.items()}
    assert repaired(scene) == without(tree, *names)
    assert describe(outside) == bait


@pytest.mark.parametrize("folder", ["", "keys", "long", "writers", "repaired"])
def test_links_in_place_of_folders_are_not_followed(scene, tree, folder):
    path, bait = scene.store / "zia.meta" / folder, scene.laptop.home / "bait"
    path.mkdir(exist_ok=True)
    plant_link(path, bait)
    before = describe(bait)
    scene.mount.mount()
    uses = {
        "keys": lambda: (scene.top / "new").mkdir(),
        "long": lambda: (scene.top / LONG_NAME).touch(),
        "writers": lambda: (scene.top / "empty").write_text("text"),
    }
    for name, use in uses.items():
        if folder in (name, ""):
            assert_eio(use)
    scene.mount.unmount()
    assert scene.fault("", path) in scene.faults()
    after = repaired(scene)
    lost = (f"dir/{LONG_NAME}", "dir/far") if folder in ("", "long") else ()
    assert without(after, "dir/lost+found") == without(tree, *lost)
    scene.mount.mount()
    for use in uses.values():
        use()
    assert describe(bait) == before


def test_damaged_names_are_found_again(scene, tree):
    stored = {name: scene.stored(f"dir/{name}") for name in ("file", "other", "sub", "link")}
    spellings = {
        "file": respell(stored["file"].name),
        "other": stored["other"].name[:-1],
        "sub": "#" + stored["sub"].name[1:],
        "link": respell(stored["link"].name),
    }
    long = scene.stored(f"dir/{LONG_NAME}")
    flip(scene.store / "zia.meta/long" / long.name, 50)
    damaged = [path.rename(path.with_name(spellings[name])) for name, path in stored.items()]
    scene.mount.mount()
    assert os.listdir(scene.top / "dir") == ["far"]
    assert spellings["file"] in scene.laptop.log()
    scene.mount.unmount()
    assert scene.faults() == {scene.fault("dir/?", path) for path in [*damaged, long]}
    after = repaired(scene)
    assert sum(name.startswith("dir/lost+found-") for name in after) == 6
    assert sorted(map(repr, after.values())) == sorted(map(repr, tree.values()))


def test_damaged_link_targets(scene, tree):
    link, far = scene.stored("dir/link"), scene.stored("dir/far")
    target = os.readlink(link)
    link.unlink()
    link.symlink_to(respell(target, 50))
    flip(scene.store / "zia.meta/long" / os.readlink(far), 1000)
    scene.mount.mount()
    for name, path in (("dir/link", link), ("dir/far", far)):
        assert_eio(os.readlink, scene.top / name)
        assert path.name in scene.laptop.log()
    scene.mount.unmount()
    assert scene.faults() == {scene.fault("dir/link", link), scene.fault("dir/far", far)}
    assert repaired(scene) == without(tree, "dir/link", "dir/far")


def test_damaged_and_swapped_attributes(scene, tree):
    stored = {name: scene.stored(name) for name in ("dir", "dir/file")}
    colour, shape = sorted(
        os.listxattr(stored["dir"]), key=lambda name: -len(os.getxattr(stored["dir"], name))
    )
    os.setxattr(stored["dir"], colour, os.getxattr(stored["dir"], shape))
    os.setxattr(stored["dir/file"], colour, os.getxattr(stored["dir/file"], colour)[:-1])
    scene.mount.mount()
    for name, path in stored.items():
        assert os.getxattr(scene.top / name, "user.shape") == b"round"
        assert_eio(os.getxattr, scene.top / name, "user.colour")
        assert path.name in scene.laptop.log()
        del tree[name][1]["user.colour"]
    scene.mount.unmount()
    assert scene.faults() == {scene.fault(*each) for each in stored.items()}
    assert repaired(scene) == tree


def test_damaged_settings(scene, tree):
    path = scene.store / "zia.store"
    right = path.read_bytes()
    fields = (0, 8, 9, 12, 28, 44, 60, 64, 100, 136, 168)
    for harm in (
        *(lambda at=at: flip(path, at) for at in fields),
        lambda: os.truncate(path, 0),
        path.unlink,
        lambda: plant_link(path, scene.laptop.home / "bait"),
    ):
        harm()
        refusal = scene.laptop.run(*scene.mount.command, check=False)
        assert refusal.returncode and refusal.stderr
        assert scene.faults() == {("", "zia.store")}
        scene.repair()
        assert path.read_bytes() == right
    shutil.copy(scene.laptop.init() / "zia.store", path)
    assert scene.faults() == {("", "zia.store")}
    assert repaired(scene) == tree

    spare = scene.store / "zia.meta/spare/zia.store"
    flip(spare, 20)
    assert scene.faults() == {scene.fault("", spare)}
    scene.repair()
    assert spare.read_bytes() == right


def test_without_settings_that_fit_nothing_is_touched(scene, tree):
    foreign = (scene.laptop.init() / "zia.store").read_bytes()
    for content in (foreign, foreign[:-1] + bytes([foreign[-1] ^ 1])):
        for path in scene.store.rglob("zia.store"):
            path.write_bytes(content)
        before = describe(scene.store)
        result = scene.fsck("--repair")
        assert result.returncode == 1 and "backup" in result.stderr
        assert describe(scene.store) == before
