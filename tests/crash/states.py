"""Every state in which a power cut could leave a stored file, from a trace of the server.

Between two syncs each page may be on disk in any version that it had, and so may the size. As
on any journalling file system, a truncation drops its pages together with the change of size.
"""

import contextlib
import itertools
import re
import signal

PAGE = 4096
CALLS = "trace=pwrite64,ftruncate,fallocate,fsync,fdatasync"


@contextlib.contextmanager
def traced(mount, stored):
    """Gives a list, which afterwards holds the server's calls on a file as (name, arguments)."""
    calls, log = [], mount.laptop.home / "trace"
    options = ["-fz", "-xx", "-s1000000", "-e", CALLS, "-P", stored, "-o", log]
    tracer = mount.laptop.spawn("strace", *options, "-p", str(mount.pids[0]))
    assert "attached" in tracer.stderr.readline()
    yield calls
    tracer.send_signal(signal.SIGINT)
    tracer.communicate()
    for name, arguments in re.findall(r"(?m)^\d+ +(\w+)\((.*)\) += \d", log.read_text()):
        calls.append((name, arguments.split(", ")[1:]))


def resized(contents, size):
    return contents[:size].ljust(size, b"\0")


def overwritten(contents, offset, data):
    return resized(contents, offset) + data + contents[offset + len(data) :]


def replayed(contents, name, arguments):
    if name == "pwrite64":
        data = bytes.fromhex(arguments[0].strip('"').replace("\\x", ""))
        return overwritten(contents, int(arguments[2]), data)
    if name == "ftruncate":
        return resized(contents, int(arguments[0]))
    if "PUNCH_HOLE" in arguments[0]:
        return overwritten(contents, int(arguments[1]), bytes(int(arguments[2])))
    return contents


def mixtures(versions):
    sizes = [len(version) for version in versions]

    def choices(start, moment):
        """The versions of a page that can go with the size of that moment."""
        drops = [new <= start < old for old, new in itertools.pairwise(sizes)]
        lives = list(itertools.accumulate(drops, initial=0))
        peers = itertools.compress(versions, [life == lives[moment] for life in lives])
        return {resized(version[start:], PAGE) for version in peers}

    for moment, size in enumerate(sizes):
        for pages in itertools.product(*(choices(at, moment) for at in range(0, size, PAGE))):
            yield b"".join(pages)[:size]


def crash_states(before, calls, after):
    states, versions = set(), [before]
    for name, arguments in [*calls, ("fsync", [])]:
        if name.endswith("sync"):
            states.update(mixtures(versions))
            versions = versions[-1:]
        else:
            versions.append(replayed(versions[-1], name, arguments))
    assert versions == [after], "the trace does not explain the stored file"
    return sorted(states)
