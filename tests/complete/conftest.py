import pytest


@pytest.fixture
def laptop(laptop):
    """Its programs cannot have more than the usual 1,024 descriptors."""
    laptop.prefix = ["prlimit", "--nofile=1024:1024"]
    return laptop
