import os

import pytest


@pytest.fixture
def data(mount):
    """The bytes of `file`, a closed and cached file at the top of the mount."""
    content = os.urandom(200_000)
    (mount.path / "file").write_bytes(content)
    assert (mount.path / "file").read_bytes() == content
    return content
