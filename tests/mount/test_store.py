"""What lies in the store, and where it can be mounted."""

import base64
import os

import pytest

from tests.mount.trees import populate, snapshot

# Every third offset of it, so that it shows however an encoding is aligned.
MARKER = b"confidential-marker"
ENCODED = [
    encode(MARKER[start : start + 12])
    for start in range(3)
    for encode in (bytes, base64.urlsafe_b64encode, base64.b16encode)
]


def places_with_marker(root):
    places = set()
    for path in root.rglob("*"):
        found = {"name": os.fsencode(path.name)}
        if path.is_symlink():
            found["target"] = os.fsencode(os.readlink(path))
        elif path.is_file():
            found["content"] = path.read_bytes()
            for name in os.listxattr(path):
                found["attribute name"] = found.get("attribute name", b"") + os.fsencode(name)
                found["attribute"] = found.get("attribute", b"") + os.getxattr(path, name)
        places |= {place for place, text in found.items() if any(m in text for m in ENCODED)}
    return places


def test_nothing_plain_reaches_the_disk(laptop, token, mount):
    name = MARKER.decode()
    (mount.path / name).mkdir()
    for size, file in enumerate([name, f"{name}/{name}", name * 13]):
        (mount.path / f"{file}{size}").write_bytes(MARKER * 100**size)
    (mount.path / "link").symlink_to(name)
    os.setxattr(mount.path / f"{name}0", f"user.{name}", MARKER)
    everywhere = {"name", "target", "content", "attribute name", "attribute"}
    assert places_with_marker(mount.path) == everywhere
    assert places_with_marker(mount.store) == set()
    mount.unmount()
    assert places_with_marker(laptop.home) == places_with_marker(token.home) == set()


def test_equal_names_and_pages_look_different(mount):
    for directory in ("one", "two"):
        (mount.path / directory).mkdir()
        (mount.path / directory / "same").write_bytes(bytes(100_000))
    mount.unmount()
    stored = [path for path in mount.store.glob("*/*") if path.stat().st_size >= 100_000]
    assert len({path.name for path in stored}) == len(stored) == 2
    data = [path.read_bytes() for path in stored]
    pieces = [each[at : at + 32] for each in data for at in range(4096, 100_000, 32)]
    assert len(set(pieces)) == len(pieces)


def test_a_copy_mounts_on_another_laptop(rig, token, mount):
    tree = populate(mount.path)
    mount.unmount()
    other = rig.laptop(token)
    other.run("cp", "-a", mount.store, other.home / "copy")
    assert snapshot(other.mount(other.home / "copy").path) == tree


def test_a_copy_taken_while_locked_mounts_with_a_recovered_token(rig, token, mount):
    tree = populate(mount.path)
    other = rig.laptop(rig.token(token.recovery_key))
    with mount.locked():
        other.run("cp", "-a", mount.store, other.home / "copy")
    token.keyd.stop()
    assert snapshot(other.mount(other.home / "copy").path) == tree


@pytest.mark.parametrize("unmount", [("fusermount3", "-u"), ("umount",)], ids=" ".join)
def test_a_store_mounts_again_at_once(laptop, mount, unmount):
    for number in range(5):
        (mount.path / str(number)).write_text("kept")
        laptop.run(*unmount, mount.path)
        assert os.listdir(mount.path) == []
        laptop.zia("mount", *mount.command[1:])
        assert mount.state == "unlocked"
    assert [path.read_text() for path in mount.path.iterdir()] == ["kept"] * 5


def test_odd_paths_stay_text(laptop):
    odd = laptop.directory('a,b "c" $(d) \\e\nf')
    store, mountpoint = laptop.init(odd / "store"), laptop.directory(f"{odd.name}/mount")
    laptop.zia("mount", "store", "mount/", "-o", "sweep=off", cwd=odd)
    (mountpoint / "note").write_text("text")
    [status] = laptop.status()["mounts"]
    assert (status["store"], status["mountpoint"]) == (str(store), str(mountpoint))
