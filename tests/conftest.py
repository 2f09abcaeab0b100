"""Fixtures for all tests. Each test gets devices of its own, so tests can run side by side."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from rig import BIN, REPO, Rig, kernel
from rig.watchdog import watchdog


def pytest_configure():
    if os.geteuid() == 0:
        kernel.isolate_mounts([REPO, BIN, Path(sys.prefix), Path(tempfile.gettempdir())])


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows the daemons' logs with a failure."""
    report = (yield).get_result()
    rig = getattr(item, "funcargs", {}).get("rig")
    if rig and report.failed and report.when != "teardown":
        for device in rig.devices:
            report.sections.append((f"log of {device.home.name}", device.log()[-4000:]))


@pytest.fixture
def rig(request):
    """Makes devices. They run as an ordinary user in a test marked `ordinary_user`."""
    marker = request.node.get_closest_marker("timeout")
    timeout = float(marker.args[0] if marker else request.config.getini("timeout"))
    demote = request.node.get_closest_marker("ordinary_user") and os.geteuid() == 0
    # The watchdog must come before pytest-timeout's alarm. One that went off during a held call
    # would be raised inside pytest, on top of the call's error, and the test would pass.
    with Rig(user="nobody" if demote else None) as made, watchdog(made.root, timeout - 2):
        yield made
        made.stop()
        if reports := made.sanitizer_reports():
            pytest.fail("\n".join(reports), pytrace=False)


@pytest.fixture
def token(rig):
    """A token that is serving, unlocked."""
    return rig.token()


@pytest.fixture
def laptop(rig, token):
    """A laptop that is paired with `token`."""
    return rig.laptop(token)


@pytest.fixture
def mount(laptop):
    """A new store, mounted on `laptop`."""
    return laptop.mount()
