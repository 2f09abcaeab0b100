"""Whatever a program holds, it sees no wrong byte, loses no write, and cannot delay the lock."""

import fcntl
import os
import shutil
import signal
import socket
import time

import pytest

from tests.departure.caller import Caller
from tests.departure.deadlines import LOCKED_S

OPEN = "fd = os.open('file', os.O_RDWR)"

pytestmark = pytest.mark.concurrent


def lock_in_time(mount):
    mount.laptop.zia("lock", timeout=LOCKED_S)
    status = mount.status()
    assert (status["state"], status["keys"]) == ("locked", 0)


def leave_and_return(mount):
    lock_in_time(mount)
    mount.laptop.zia("unlock")


def stored(mount, *callers):
    """What `file` holds once the callers have ended and nothing is cached."""
    for caller in callers:
        caller.process.communicate()
    mount.remount()
    return (mount.path / "file").read_bytes()


def test_descriptors_keep_their_place(mount, data):
    caller = Caller(mount, OPEN + "; log = os.open('file', os.O_WRONLY | os.O_APPEND)")
    assert caller.call("os.read(fd, 10), os.write(fd, b'one'), os.write(log, b'1')")[0] == data[:10]
    with mount.locked():
        caller.start_waiting("os.write(fd, b'two'), os.write(log, b'2'), os.read(fd, 10)")
    assert caller.result() == (3, 1, data[16:26])
    assert stored(mount, caller) == data[:10] + b"onetwo" + data[16:] + b"12"


def test_a_large_write_waits_whole(mount, data):
    caller = Caller(mount, OPEN)
    with mount.locked():
        caller.start_waiting("os.pwrite(fd, bytes(range(250)) * 12_000, 5)")
    assert caller.result() == 3_000_000
    assert stored(mount, caller) == data[:5] + bytes(range(250)) * 12_000


def test_a_dirty_shared_mapping_is_stored_before_the_keys_go(laptop, mount, data):
    caller = Caller(mount, OPEN + "; m = mmap.mmap(fd, 0); os.close(fd); m[5000:5006] = b'before'")
    with mount.locked():
        laptop.run("cp", "-a", mount.store, laptop.home / "copy")
        caller.start_waiting("m[9000:9006] = b'during'")
    caller.result()
    before = data[:5000] + b"before" + data[5006:]
    assert (laptop.mount(laptop.home / "copy").path / "file").read_bytes() == before
    assert stored(mount, caller) == before[:9000] + b"during" + before[9006:]


def test_a_private_mapping_keeps_its_changes(mount, data):
    caller = Caller(mount, OPEN + "; m = mmap.mmap(fd, 0, mmap.MAP_PRIVATE); m[:4] = b'mine'")
    leave_and_return(mount)
    assert caller.call("m[:]") == b"mine" + data[4:]
    assert stored(mount, caller) == data


def test_an_unlinked_file_lives_on(mount, data):
    caller = Caller(mount, OPEN + "; m = mmap.mmap(fd, 0); os.unlink('file'); m[:3] = b'map'")
    leave_and_return(mount)
    assert caller.call("os.pwrite(fd, b'call', 3)") == 4
    leave_and_return(mount)
    assert caller.call("m[:], os.pread(fd, 10**6, 0)") == (b"mapcall" + data[7:],) * 2


def spliced_pipe(file, size):
    source, sink = os.pipe()
    fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, 1 << 20)
    assert os.splice(file.fileno(), sink, size) == size
    os.close(sink)
    return open(source, "rb")


def sent_socket(file, size):
    source, sink = socket.socketpair()
    with source, sink:
        assert sink.sendfile(file, 0, size) == size
        return source.makefile("rb")


def replace(path):
    path.with_name("new").write_text("new")
    path.with_name("new").rename(path)


@pytest.mark.parametrize("send", [spliced_pipe, sent_socket])
@pytest.mark.parametrize(
    "then",
    [os.stat, os.unlink, replace, lambda path: os.truncate(path, 0)],
    ids=["close", "unlink", "replace", "truncate"],
)
def test_pages_in_flight_arrive_unchanged(mount, data, send, then):
    """The pipe or socket holds the very pages of the cache, and ziafs is not told."""
    third = 32768
    with open(mount.path / "file", "rb") as file:
        in_flight = send(file, 3 * third)
    with in_flight:
        then(mount.path / "file")
        time.sleep(0.2)
        arrived = in_flight.read(third)
        with mount.locked():
            arrived += in_flight.read(third)
        mount.wait_for("unlocked")
        assert arrived + in_flight.read() == data[: 3 * third]


def test_a_running_executable_pauses(laptop, mount):
    shell = laptop.spawn(shutil.copy("/bin/bash", mount.path))
    print("echo started", file=shell.stdin, flush=True)
    assert shell.stdout.readline() == "started\n"
    with mount.locked():
        print("printf '%x\\n' $((6 * 7))", file=shell.stdin, flush=True)
        mount.wait_for_callers(1)
    assert shell.communicate() == ("2a\n", "")


def test_a_working_directory_stays_valid(mount):
    caller = Caller(mount, "os.makedirs('a/b'); os.chdir('a/b')")
    leave_and_return(mount)
    assert caller.call("os.getcwd()") == str(mount.path / "a/b")
    assert caller.call("Path('../b/new').touch(); os.listdir()") == ["new"]


def test_a_listing_goes_on_where_it_was(mount):
    names = sorted(f"{number:040}" for number in range(2000))
    for name in names:
        (mount.path / name).touch()
    with os.scandir(mount.path) as listing:
        seen = [next(listing).name for _ in range(700)]
        leave_and_return(mount)
        assert sorted(seen + [entry.name for entry in listing]) == names


@pytest.mark.parametrize("lock", ["flock", "lockf"])
def test_file_locks_are_kept(mount, data, lock):
    take = f"fcntl.{lock}(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)"
    owner, rival = Caller(mount, f"{OPEN}; {take}"), Caller(mount, OPEN)
    leave_and_return(mount)
    assert rival.call(take) == "EAGAIN"
    owner.process.communicate()
    assert rival.call(take) is None


def test_a_stopped_program_does_not_delay_the_lock(mount, data):
    caller = Caller(mount, OPEN + "; m = mmap.mmap(fd, 0); m[:4] = b'kept'")
    caller.process.send_signal(signal.SIGSTOP)
    leave_and_return(mount)
    caller.process.send_signal(signal.SIGCONT)
    assert stored(mount, caller) == b"kept" + data[4:]


# Each step adds one to the count in every page of `file`, whose mapping is m.
STEPS = {
    "stores": "m[at : at + 8] = add(m[at : at + 8])",
    "writes": "os.pwrite(fd, add(os.pread(fd, 8, at)), at)",
    "reopening": "f = os.open('file', 2); os.pwrite(f, add(os.pread(f, 8, at)), at); os.close(f)",
    "writes from a mapping": (
        "m[at + 8 : at + 16] = add(m[at : at + 8]); os.pwrite(fd, view[at + 8 : at + 16], at)"
    ),
    "reads into a mapping": (
        "os.pwrite(fd, add(m[at : at + 8]), at + 8); os.preadv(fd, [view[at : at + 8]], at + 8)"
    ),
}
COUNT = """{open}; m = mmap.mmap(fd, 0); view = memoryview(m); rounds = 0
add = lambda count: (int.from_bytes(count, 'big') + 1).to_bytes(8, 'big')
import select, sys
while not select.select([sys.stdin], [], [], 0)[0]:
    for at in range(0, len(m), 4096):
        {step}
    rounds += 1
rounds"""


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_busy_program_neither_delays_the_lock_nor_loses_a_write(mount, step):
    pages = 64
    (mount.path / "file").write_bytes(bytes(pages * 4096))
    caller = Caller(mount)
    caller.start(COUNT.format(open=OPEN, step=step))
    for _ in range(8):
        time.sleep(0.05)
        lock_in_time(mount)
        mount.wait_for_callers(1)
        mount.laptop.zia("unlock")
    rounds = caller.call("pass")
    content = stored(mount, caller)
    assert rounds > 0
    assert {content[at : at + 8] for at in range(0, len(content), 4096)} == {
        rounds.to_bytes(8, "big")
    }
