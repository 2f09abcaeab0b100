import pytest

from tests.repair.helpers import Scene


@pytest.fixture
def scene(laptop, token, mount):
    return Scene(laptop, token, mount)
