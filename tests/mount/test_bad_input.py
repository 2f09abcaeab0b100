"""Bad input gets an error that names the cause and the next step, and loses nothing."""

import errno
import os
import re

import pytest

from rig import kernel
from tests.mount.trees import populate, snapshot

TOKEN_ABSENT = 3


def refusal(device, *command, cause, hint, code=1):
    result = device.run(*command, check=False, timeout=30)
    assert result.returncode == code, result.stderr
    said, _, advised = result.stderr.partition("hint: ")
    assert re.search(cause, said), result.stderr
    assert re.search(hint, advised), result.stderr


def refused_mount(laptop, store, *options, **expected):
    mountpoint = laptop.directory("refused")
    refusal(laptop, "mount.ziafs", store, mountpoint, *options, **expected)
    assert not kernel.mount_at(mountpoint)


def test_wrong_pin(token, mount):
    tree = populate(mount.path)
    token.keyd.stop()
    token.start(unlocked=False)
    wrong = token.home / "wrong"
    wrong.write_text("not the right one\n")
    refusal(token, "keyd", "unlock", "--pin-file", wrong, cause="wrong PIN", hint="again|recover")
    mount.wait_for("locked")
    token.run("keyd", "unlock", "--pin-file", token.pin_file)
    assert snapshot(mount.path) == tree


def test_wrong_pairing_code(rig, token):
    laptop = rig.laptop()
    code = token.pairing_code()
    wrong = code[:-1] + ("3" if code[-1] == "2" else "2")
    refusal(laptop, "zia", "pair", wrong, "--token", token.address, cause="code", hint="keyd pair")
    assert laptop.status()["tokens"] == []
    laptop.pair(token)
    assert len(laptop.status()["tokens"]) == 1


def test_init_with_the_token_away(token, laptop):
    store = laptop.directory("new")
    token.keyd.stop()
    refusal(laptop, "zia", "init", store, cause="token", hint="token|keyd", code=TOKEN_ABSENT)
    assert os.listdir(store) == []
    token.start()
    assert laptop.mount(laptop.init(store)).state == "unlocked"


def test_unpaired_laptop(rig, laptop):
    stranger = rig.laptop()
    expected = {"cause": "paired", "hint": "zia pair"}
    refusal(stranger, "zia", "init", stranger.home / "new", **expected)
    refused_mount(stranger, laptop.init(), **expected)


def test_wrong_token_for_the_store(rig, mount):
    tree = populate(mount.path)
    mount.unmount()
    stored = snapshot(mount.store)
    refused_mount(rig.laptop(rig.token()), mount.store, cause="token", hint="pair|recover")
    assert snapshot(mount.store) == stored
    mount.mount()
    assert snapshot(mount.path) == tree


def test_init_in_a_directory_that_is_not_empty(laptop):
    documents = laptop.directory("documents")
    populate(documents)
    for directory in (documents, laptop.init()):
        before = snapshot(directory)
        refusal(laptop, "zia", "init", directory, cause="not empty|already", hint="empty|mount")
        assert snapshot(directory) == before


def test_store_that_is_already_mounted(laptop, mount):
    tree = populate(mount.path)
    alias = laptop.home / "alias"
    alias.symlink_to(mount.store)
    refused_mount(laptop, alias, cause="already mounted|in use", hint="unmount|fusermount3")
    assert snapshot(mount.path) == tree


def test_directory_that_is_no_store(laptop):
    plain = laptop.directory("plain")
    refused_mount(laptop, plain, cause="not a .*store", hint="zia init")
    assert os.listdir(plain) == []


def test_missing_mountpoint(laptop):
    command = ("mount.ziafs", laptop.init(), laptop.home / "nowhere")
    refusal(laptop, *command, cause="nowhere.*No such file", hint="mkdir|make|create")


@pytest.mark.parametrize("option", ["locked=maybe", "cache=lots", "cache=-1", "sweep=2", "colour"])
def test_bad_mount_option(laptop, option):
    name = option.partition("=")[0]
    refused_mount(laptop, laptop.init(), "-o", option, cause=name, hint=".", code=2)


def test_status_of_a_directory_that_is_not_mounted(laptop):
    refusal(laptop, "zia", "status", laptop.directory("plain"), cause="plain", hint="zia")


def test_a_damaged_block_spoils_itself_alone(laptop, mount):
    page, data = 4096, os.urandom(100 * 4096)
    (mount.path / "file").write_bytes(data)
    (mount.path / "other").write_text("unharmed")
    mount.unmount()
    [stored] = (path for path in mount.store.glob("*") if path.stat().st_size >= len(data))
    damaged = bytearray(stored.read_bytes())
    damaged[50 * page + 1000] ^= 1
    stored.write_bytes(damaged)
    mount.mount()

    lost = []
    with open(mount.path / "file", "rb") as file:
        for at in range(0, len(data), page):
            try:
                assert os.pread(file.fileno(), page, at) == data[at : at + page]
            except OSError as error:
                assert error.errno == errno.EIO
                lost.append(at // page)
    assert lost and set(lost) <= {48, 49, 50} and len(lost) <= 2
    assert (mount.path / "other").read_text() == "unharmed"
    assert re.search("damaged|authentic", laptop.log())
    assert stored.read_bytes() == damaged
