"""Calls that wait on a locked mount: signals, the mount options, and what still works."""

import os
import signal
import tarfile

import pytest

from rig import kernel, wait_until
from tests.departure.caller import Caller

AT_ONCE_S = 2
OPEN = "fd = os.open('file', os.O_RDWR)"
HOLD = OPEN + "; m = mmap.mmap(fd, 0)"
FAULT = "m[:100]"
SYSTEM_CALLS = {
    "read": "os.pread(fd, 100, 0)",
    "write": "os.pwrite(fd, b'never', 0)",
    "stat": "os.stat('file').st_size",
    "mkdir": "os.mkdir('never')",
}
CALLS = SYSTEM_CALLS | {"page fault": FAULT}
# Python repeats a call after EINTR unless the handler raises.
RAISE_EINTR = "lambda *_: exec('raise OSError(4, None)')"


def assert_untouched(mount, data):
    assert os.listdir(mount.path) == ["file"]
    assert (mount.path / "file").read_bytes() == data


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_fatal_signal_ends_the_wait(mount, data, call):
    setup = f"{HOLD}; _ = signal.signal(signal.SIGINT, signal.SIG_DFL)"
    callers = {number: Caller(mount, setup) for number in (signal.SIGINT, signal.SIGKILL)}
    with mount.locked():
        for number, caller in callers.items():
            caller.start_waiting(call)
            caller.process.send_signal(number)
            assert caller.process.wait(AT_ONCE_S) == -number
    assert_untouched(mount, data)


@pytest.mark.parametrize(
    ("setup", "call"),
    [*((OPEN, call) for call in SYSTEM_CALLS.values()), (HOLD, SYSTEM_CALLS["read"])],
    ids=[*SYSTEM_CALLS, "read of a file that is also mapped"],
)
def test_a_handled_ctrl_c_gives_eintr(mount, data, setup, call):
    caller = Caller(mount, f"{setup}; _ = signal.signal(signal.SIGINT, {RAISE_EINTR})")
    with mount.locked():
        caller.start_waiting(call)
        caller.process.send_signal(signal.SIGINT)
        assert caller.result(AT_ONCE_S) == "EINTR"
    assert_untouched(mount, data)


@pytest.mark.parametrize(
    ("call", "number"),
    [
        (SYSTEM_CALLS["read"], signal.SIGWINCH),
        (FAULT, signal.SIGALRM),
        (FAULT, signal.SIGINT),
        (FAULT, signal.SIGTERM),
    ],
)
def test_other_handled_signals_leave_it_waiting(mount, data, call, number):
    handle = f"seen = []; _ = signal.signal({number:d}, lambda *_: seen.append(1))"
    caller = Caller(mount, f"{HOLD}; {handle}")
    with mount.locked():
        caller.start_waiting(call)
        for _ in range(3):
            caller.process.send_signal(number)
            caller.assert_waiting()
    assert caller.result() == data[:100]
    assert caller.call("seen")
    caller.process.communicate()


@pytest.mark.parametrize("call", [SYSTEM_CALLS["stat"], FAULT])
def test_kill_still_works_after_a_handled_signal(mount, data, call):
    """The kernel tells a file system only of a call's first signal."""
    caller = Caller(mount, f"{HOLD}; _ = signal.signal(signal.SIGUSR1, lambda *_: None)")
    with mount.locked():
        caller.start_waiting(call)
        caller.process.send_signal(signal.SIGUSR1)
        caller.assert_waiting()
        caller.process.kill()
        assert caller.process.wait(AT_ONCE_S) == -signal.SIGKILL


def test_stop_and_continue_do_no_harm(mount, data):
    caller = Caller(mount, HOLD)
    with mount.locked():
        caller.start_waiting(FAULT)
        for number in (signal.SIGSTOP, signal.SIGCONT):
            caller.process.send_signal(number)
            caller.assert_waiting()
    assert caller.result() == data[:100]


def test_tar_pauses(laptop, mount, data):
    """It opens files with O_NONBLOCK, and does not expect EAGAIN."""
    with mount.locked():
        tar = laptop.spawn("tar", "-cf", "out.tar", "-C", mount.path, ".")
        mount.wait_for_callers(1)
    assert tar.communicate() == ("", "")
    with tarfile.open(laptop.home / "out.tar") as archive:
        assert archive.extractfile("./file").read() == data


def test_many_waiting_readers_starve_nothing(mount):
    """Twelve held readaheads would fill the kernel's default queue of background requests."""
    contents = [os.urandom(300_000) for _ in range(20)]
    for number, content in enumerate(contents):
        (mount.path / str(number)).write_bytes(content)
    callers = [Caller(mount, f"file = open('{number}', 'rb')") for number in range(20)]
    with mount.locked():
        for caller in callers:
            caller.start("file.read()")
        mount.wait_for_callers(20)
    assert [caller.result() for caller in callers] == contents


def test_status_df_and_closing_work_while_locked(laptop, mount, data):
    caller = Caller(mount, HOLD + "; m[:1] = b'x'")
    with mount.locked():
        assert "locked" in laptop.zia("status", timeout=AT_ONCE_S).stdout.split()
        assert str(mount.path) in laptop.run("df", mount.path, timeout=AT_ONCE_S).stdout
        assert caller.call("m.close(); os.close(fd)") is None
        caller.process.communicate(timeout=AT_ONCE_S)
        assert mount.status()["waiting"] == 0


@pytest.mark.parametrize("unmount", [("fusermount3", "-u"), ("umount",)], ids=" ".join)
def test_unmounting_works_while_locked(laptop, mount, data, unmount):
    with mount.locked():
        laptop.run(*unmount, mount.path, timeout=AT_ONCE_S)
        assert not kernel.mount_at(mount.path)
        mount.wait_for_exit()
    mount.mount()
    assert_untouched(mount, data)


class TestLockedOption:
    NONBLOCKING = "fd = os.open('file', os.O_RDWR | os.O_NONBLOCK)"

    @pytest.fixture
    def mount(self, laptop, request):
        return laptop.mount(None, f"locked={request.param}")

    @pytest.mark.parametrize("mount", ["wait"], indirect=True)
    def test_wait_holds_even_nonblocking_callers(self, mount, data):
        caller = Caller(mount, self.NONBLOCKING)
        with mount.locked():
            caller.start_waiting(CALLS["read"])
        assert caller.result() == data[:100]

    @pytest.mark.parametrize("mount", ["nonblock"], indirect=True)
    def test_nonblock_fails_only_nonblocking_callers(self, mount, data):
        hasty, patient = Caller(mount, self.NONBLOCKING), Caller(mount, HOLD)
        with mount.locked():
            assert hasty.call(CALLS["read"]) == hasty.call(CALLS["write"]) == "EAGAIN"
            patient.start_waiting(CALLS["read"])
        assert patient.result() == hasty.call(CALLS["read"]) == data[:100]
        assert_untouched(mount, data)

    @pytest.mark.parametrize("mount", ["nonblock"], indirect=True)
    @pytest.mark.parametrize(("at", "size"), [(1000, 3096), (0, 1000), (0, 4096), (0, 5000)])
    def test_a_held_write_does_not_wedge_the_cache(self, mount, data, at, size):
        """Here the call waits inside its WRITE, with a page that it partly fills locked."""
        caller = Caller(mount, OPEN)
        with mount.locked():
            caller.start_waiting(f"os.pwrite(fd, bytes({size}), {at})")
            wait_until(lambda: mount.status()["cached_bytes"] == 0, "the drop", AT_ONCE_S)
        assert caller.result() == size
        assert (mount.path / "file").read_bytes() == data[:at] + bytes(size) + data[at + size :]

    @pytest.mark.parametrize("mount", ["fail"], indirect=True)
    def test_fail_refuses_every_call(self, mount, data):
        caller = Caller(mount, HOLD + "; os.mkdir('dir'); here = os.open('dir', os.O_RDONLY)")
        with mount.locked():
            for call in (*SYSTEM_CALLS.values(), "os.listdir()", "os.stat('dir')"):
                assert caller.call(call) == "ENOKEY", call
        assert caller.call("os.fchdir(here); os.getcwd()") == str(mount.path / "dir")
        (mount.path / "dir").rmdir()
        assert caller.call(CALLS["read"]) == data[:100]
        assert_untouched(mount, data)
