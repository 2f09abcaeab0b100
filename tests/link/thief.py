"""What a thief would try with an image of a daemon's memory and a recording of the link."""

import contextlib
import os
import re
from pathlib import Path

from cryptography.exceptions import InvalidTag
from nacl.bindings import crypto_scalarmult

from tests.reference import keys, wire


def memory_of(pid):
    """All that a process can write to, but for a sanitizer's vast shadow. It takes root."""
    image = bytearray()
    maps = Path(f"/proc/{pid}/maps").read_text()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", maps, re.MULTILINE):
            size = int(end, 16) - int(start, 16)
            if size <= 32 << 20:
                image += os.pread(memory.fileno(), size, int(start, 16))
    return bytes(image)


def possible_keys(image):
    """Every 32 bytes, at any offset, that look random."""
    runs = set(re.split(b"\0{4,}", image))
    windows = {run[at : at + 32] for run in runs for at in range(len(run) - 31)}
    return [window for window in windows if len(set(window)) >= 22]


def read_recording(recording, secret, guesses):
    """Tries each guess as a session key, and as each secret that one is derived from."""
    session_keys = set(guesses)
    ids = {data[2:10] for data in recording if data[1] == wire.DATA}
    for exchanged in {data[2:66] for data in recording if data[1] == wire.PROOF}:
        for guess in guesses:
            points = guess, crypto_scalarmult(guess, exchanged[:32])
            roots = [keys.derive(secret, "handshake", point + exchanged) for point in points]
            for session in map(wire.Session, [guess, *roots]):
                if session.id in ids:
                    session_keys.add(session.to_laptop)
    plain = b""
    for data in recording:
        if data[1] == wire.DATA and len(data) > 150:
            for key in session_keys:
                with contextlib.suppress(InvalidTag):
                    plain += wire.open_box(data, 18, key, wire.Fields(data[10:]).number(8)).rest
    return plain
