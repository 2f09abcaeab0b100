import pytest

from tests.sync.pair import Pair


@pytest.fixture(params=["local", "remote"])
def pair(request, rig, token):
    return Pair(rig, token, remote=request.param == "remote")
