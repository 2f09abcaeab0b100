"""Waiting for something to become true."""

import time
from collections.abc import Callable


def wait_until(condition: Callable[[], object], what: str, timeout: float = 15) -> float:
    """Polls until the condition is true, and returns the seconds that took."""
    start = time.monotonic()
    while not condition():
        waited = time.monotonic() - start
        if waited > timeout:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(min(0.002 + waited / 10, 0.03))
    return time.monotonic() - start
