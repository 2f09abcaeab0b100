"""What sync tools and other systems leave in a store."""

import os
import shutil

import pytest

from tests.complete.calls import outcome
from tests.sync.pair import eventually, texts

SYNCTHING = ".sync-conflict-20270102-030405-ABCDEFG"
SUFFIXES = [
    SYNCTHING,
    " (laptop's conflicted copy 2027-01-02)",
    " (Konflikt für Büro)",
    " (1)",
    " 2",
    "-LAPTOP",
    "_conflict-20270102-030405",
    ".conflict1",
]
STRAYS = [".DS_Store", "desktop.ini", ".nfs0001", "A" * 43, "A" * 22, "zia.key.bad", "\udcff"]


def with_suffix(path, suffix):
    return path.with_name(path.name + suffix)


@pytest.mark.parametrize("name", ["note.txt", "n" * 128, "n" * 200], ids=len)
def test_conflict_copies_can_be_read_renamed_and_removed(pair, name):
    root, expected = pair.here.path, {}
    assert os.listdir(root) == []
    for suffix in [*SUFFIXES, ""]:
        (pair.there.path / name).write_text(f"version{suffix}")
        stored = pair.there.stored(pair.there.path / name)
        shutil.copy(stored, with_suffix(pair.in_inbox(name), suffix))
        expected[name + suffix] = f"version{suffix}"
    pair.deliver()
    eventually(lambda: texts(root), expected)
    (root / name).unlink()
    (root / (name + SYNCTHING)).rename(root / name)
    (root / (name + " 2")).rename(root / "kept")
    (root / (name + " (1)")).write_text("edited")
    for suffix in set(SUFFIXES) - {SYNCTHING, " 2", " (1)"}:
        (root / (name + suffix)).unlink()
    pair.here.remount()
    assert texts(root) == {
        name: "version" + SYNCTHING,
        "kept": "version 2",
        name + " (1)": "edited",
    }


def test_a_conflict_copy_whose_name_is_too_long_or_taken(mount):
    for name in ("n" * 255, "note"):
        (mount.path / name).write_text("theirs")
        stored = mount.stored(mount.path / name)
        (mount.path / "note 2").write_text("unrelated")
        shutil.copy(stored, with_suffix(stored, " 2"))
        (mount.path / name).write_text("ours")
    mount.remount()
    found = texts(mount.path)
    assert sorted(found.values()) == ["ours", "ours", "theirs", "theirs", "unrelated"]
    assert (found["n" * 253 + " 2"], found["note 2"]) == ("theirs", "unrelated")


def test_removing_a_conflict_copy_of_a_directory_leaves_the_original(mount):
    original, expected = mount.path / "papers", {"short": "text", "n" * 200: "text"}
    original.mkdir()
    for name in expected:
        (original / name).write_text("text")
    shutil.copytree(mount.stored(original), with_suffix(mount.stored(original), " (1)"))
    eventually(lambda: texts(mount.path / "papers (1)"), expected)
    shutil.rmtree(mount.path / "papers (1)")
    mount.remount()
    assert texts(original) == expected


def test_a_long_name_removed_here_and_edited_there(pair):
    """Sync tools keep the edited file, and pass on the removal of any file that is unchanged."""
    name = "n" * 200
    (pair.there.path / name).write_text("first")
    pair.deliver()
    pair.converge()
    (pair.here.path / name).unlink()
    (pair.there.path / name).write_text("edited")
    shutil.copy(pair.there.stored(pair.there.path / name), pair.in_inbox(name))
    pair.here.remount()
    assert texts(pair.here.path) == {name: "edited"}


@pytest.mark.parametrize("removal", ["rmdir", "rename"])
def test_strays_are_hidden_and_kept(mount, removal):
    directory = mount.path / "directory"
    directory.mkdir()
    (directory / "file").write_text("text")
    stored, file = mount.stored(directory), mount.stored(directory / "file").name
    (keyfile,) = stored.glob("zia.key.*")
    strays = [*STRAYS, f"._{file}", f".syncthing.{file}.tmp", keyfile.name + " (1)", "@eaDir/inner"]
    for place in (stored, mount.store):
        (place / "@eaDir").mkdir()
        for name in strays:
            (place / name).write_text("precious")
    mount.remount()
    assert (os.listdir(mount.path), texts(directory)) == (["directory"], {"file": "text"})
    assert outcome(directory.rmdir) == "ENOTEMPTY"
    (directory / "file").unlink()
    if removal == "rename":
        (mount.path / "other").mkdir()
        (mount.path / "other").rename(directory)
    directory.rmdir()
    assert os.listdir(mount.path) == []
    (kept,) = mount.store.glob("zia.meta/removed/*")
    assert {(kept / name).read_text() for name in strays} == {"precious"}


def test_a_directory_made_on_two_laptops(pair):
    for mount, word in ((pair.here, "here"), (pair.there, "there")):
        (mount.path / "both").mkdir()
        for name in (word, "same", "n" * 255):
            (mount.path / "both" / name).write_text(word)
    both = pair.here.path / "both"
    assert len(texts(both)) == 3
    pair.deliver()
    eventually(lambda: sorted(texts(both).values()), ["here"] * 3 + ["there"] * 3)
    merged = texts(both)
    (twin,) = (name for name in merged if name.startswith("same.conflict-"))
    assert {merged["same"], merged[twin]} == {"here", "there"}
    pair.here.remount()
    assert texts(both) == merged
    shutil.rmtree(both)
    assert os.listdir(pair.here.path) == []


@pytest.mark.parametrize("choice", ["remove the first", "remove the twin", "rename the twin"])
def test_settling_a_name_made_on_two_laptops(pair, choice):
    for mount in (pair.here, pair.there):
        (mount.path / "both").mkdir()
        (mount.path / "both/same").write_text(str(mount.path))
    both = pair.here.path / "both"
    pair.deliver()
    eventually(lambda: len(set(texts(both).values())), 2)
    first, twin = sorted(both.iterdir())
    kept = (first if choice == "remove the twin" else twin).read_text()
    if choice == "rename the twin":
        twin.rename(first)
    else:
        (twin if choice == "remove the twin" else first).unlink()
    eventually(lambda: texts(both), {"same": kept})
    if choice == "remove the first":
        # As rm -r would, which has listed both.
        twin.unlink()
        eventually(lambda: (os.listdir(both), first.exists()), ([], False))
    else:
        eventually(twin.exists, False)
