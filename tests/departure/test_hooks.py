"""Hooks run on departure and return, and hold nothing up."""

from rig import Mount, wait_until
from tests.departure.deadlines import LOCKED_S


def add_hook(laptop, name, script, mode=0o755):
    hook = laptop.directory("config/hooks") / name
    hook.write_text(f"#!/bin/sh\n{script}\n")
    hook.chmod(mode)


def recorded(laptop, count):
    """The arguments of each run of the hook that add_recorder() made."""
    log = laptop.home / "calls"
    wait_until(lambda: log.read_text().count("\0") >= 3 * count, "a hook")
    words = log.read_text().split("\0")[:-1]
    return [words[at : at + 3] for at in range(0, len(words), 3)]


def add_recorder(laptop, name="record", mode=0o755):
    (laptop.home / "calls").touch()
    add_hook(laptop, name, """printf '%s\\0' "$@" >>"$ZIA_HOME/calls" """, mode)


def test_hooks_hear_of_departure_and_return(laptop, token):
    add_recorder(laptop)
    add_recorder(laptop, "not-executable", 0o644)
    path = laptop.directory("""a b; $(touch injected) '"\n*""")
    mount = Mount(laptop, laptop.init(), path, ("sweep=off",))
    mount.mount()
    token.freeze()
    mount.wait_for("locked")
    assert recorded(laptop, 1) == [["departure", str(path), mount.status()["reason"]]]
    token.thaw()
    assert [call[:2] for call in recorded(laptop, 2)[1:]] == [["return", str(path)]]


def test_bad_hooks_hold_up_neither_securing_nor_other_hooks(laptop, mount, data):
    add_hook(laptop, "a-sleeps", "exec sleep 60")
    add_hook(laptop, "b-fails", "exit 1")
    add_hook(laptop, "c-uses-the-mount", 'exec cat "$2/file"')
    add_recorder(laptop)
    laptop.zia("lock", timeout=LOCKED_S)
    assert recorded(laptop, 1)[0][0] == "departure"
    laptop.zia("unlock", timeout=LOCKED_S)
    assert recorded(laptop, 2)[1][0] == "return"
    assert (mount.path / "file").read_bytes() == data


def test_a_hook_inherits_no_descriptor(laptop, mount):
    add_hook(laptop, "list", 'cd "$ZIA_HOME"; ls -l /proc/self/fd/ >"$1.part"; mv "$1.part" "$1"')
    laptop.zia("lock")
    wait_until((laptop.home / "departure").exists, "the hook")
    listing = (laptop.home / "departure").read_text().splitlines()[1:]
    # Its three standard streams, and the directory that ls is reading.
    assert len(listing) == 4, listing
