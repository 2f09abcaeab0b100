"""Every build opens the store and the token of each released format version.

A failure here means that people's stores no longer open: change the code, never the archive.
"""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from rig import Token
from tests.released import contents


@pytest.fixture
def released(rig):
    root = rig.root / "released"
    root.mkdir()
    archive = Path(__file__).with_name("version-1.tar.gz")
    subprocess.run(["tar", "--xattrs", "--no-same-owner", "-xpf", archive, "-C", root], check=True)
    return root


def stored_token(rig, released):
    token = rig.device(Token)
    shutil.copytree(released / "token", token.home / "state")
    shutil.copy(released / "pin", token.pin_file)
    token.start()
    return token


def recovered_token(rig, released):
    return rig.token((released / "recovery-key").read_text().strip())


def assert_whole(top):
    for name, content in contents.FILES.items():
        info = (top / name).stat()
        assert (info.st_size, info.st_mtime_ns) == (len(content), contents.MTIME_NS)
        assert (top / name).read_bytes() == content
    for name, target in contents.LINKS.items():
        assert os.readlink(top / name) == target
    for name, other in contents.HARD_LINKS.items():
        assert (top / name).samefile(top / other)
    for name, mode in contents.MODES.items():
        assert stat.S_IMODE((top / name).stat().st_mode) == mode
    for name, attributes in contents.ATTRIBUTES.items():
        path = top / name
        assert {each: os.getxattr(path, each) for each in os.listxattr(path)} == attributes
    with (top / "sparse").open("rb") as file:
        assert file.seek(0, os.SEEK_END) == contents.SPARSE_SIZE
        assert os.lseek(file.fileno(), 0, os.SEEK_HOLE) < 1 << 20
        assert os.pread(file.fileno(), 10_000, 1 << 20) == bytes(10_000)
        for offset, content in contents.SPARSE_DATA.items():
            assert os.pread(file.fileno(), len(content), offset) == content
    assert (top / "pipe").is_fifo()
    assert (top / "torn").read_bytes() == contents.TORN[: contents.TORN_SIZE]
    copy = "note" + contents.CONFLICT_SUFFIX
    assert (top / copy).read_bytes() == contents.FILES["note"]
    assert {path.read_bytes() for path in (top / "twins").iterdir()} == contents.TWINS
    names = {name.split("/")[0] for name in [*contents.FILES, *contents.LINKS]}
    assert set(os.listdir(top)) == names | {"sparse", "pipe", "torn", "twins", copy}


@pytest.mark.parametrize("make_token", [stored_token, recovered_token])
def test_version_1_opens_whole(rig, released, make_token):
    laptop = rig.laptop(make_token(rig, released))
    laptop.zia("fsck", released / "store")
    mount = laptop.mount(released / "store")
    assert_whole(mount.path)

    (mount.path / "a/new").mkdir()
    (mount.path / "moved").rename(mount.path / "a/new/moved")
    with (mount.path / "a/new/moved").open("ab") as file:
        file.write(b"more")
    mount.remount()
    assert (mount.path / "a/new/moved").read_bytes() == contents.FILES["moved"] + b"more"


def test_another_token_does_not_open_it(laptop, released):
    assert laptop.zia("fsck", released / "store", check=False).returncode == 1
