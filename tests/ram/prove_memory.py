"""What an image of all RAM holds. docs/memory-test.md describes the method.

Where an image is of the moment that `locked` is reached, the background sweep is off, so that it
cannot win a race against the test.
"""

import re
import time

import pytest

from rig import wait_until
from tests.ram.image import OURS, PAGE
from tests.ram.laptop import MOUNTPOINT
from tests.ram.machine import RAM_BYTES
from tests.ram.markers import CONTENTS, METADATA, WAITING, Case, name
from tests.ram.workload import CHUNK

pytestmark = pytest.mark.timeout(300)

RECLAIM_COUNTERS = ("pgscan", "pgsteal", "allocstall", "pageoutrun", "slabs_scanned", "oom_kill")


def assert_no_keys(found, but=()):
    assert found.kinds_of_key() <= set(but), found.keys
    assert not found.schedules


def assert_clean(found, but_keys=()):
    assert not found.pages(CONTENTS)
    assert not found.pages(METADATA, (*OURS, "cache", "application"))
    assert not found.pages(WAITING, OURS)
    assert_no_keys(found, but_keys)


def drop_caches(guest):
    guest.root.run("echo 1 >/proc/sys/vm/drop_caches")


def reclaim_counters(guest, first=""):
    lines = (line.split() for line in guest.user.run(f"{first} cat /proc/vmstat").splitlines())
    return {counter: int(count) for counter, count in lines if counter.startswith(RECLAIM_COUNTERS)}


def lock_and_sweep(guest):
    """Checks that the sweep made the kernel reclaim nothing. It starts 1 s after `locked`."""
    before = reclaim_counters(guest, "zia lock >/dev/null && sleep 0.5 &&")
    wait_until(lambda: guest.status()["sweep"]["state"] == "done", "the sweep", timeout=90)
    assert reclaim_counters(guest) == before
    return guest.status()["sweep"]["bytes"] >> 20


def test_departure(boot):
    guest = boot().mount("sweep=off")
    work = guest.work
    guest.learn_session_keys()
    work.fill()
    churners = work.start_churning()
    time.sleep(1)
    guest.take_image("unlocked and busy (control)")
    for pid in churners:
        guest.user.run(f"kill {pid}")
        assert work.finish(pid) < 0, "it had stopped by itself"
    time.sleep(1)
    guest.take_image("unlocked, idle for 1 s")
    guest.learn_keys()
    work.discard()
    guest.leave()
    guest.take_image("locked: the token left")
    guest.come_back()
    work.verify()
    guest.learn_session_keys()
    guest.user.run("zia lock")
    guest.take_image("returned, read, locked again")

    busy, idle, locked, locked_again = guest.search()
    assert {case for case, _ in busy.markers} >= {*CONTENTS, Case.name_listed, Case.name_created}
    assert {("file", "ziafs"), ("name", "ziafs"), ("session", "keyiod")} <= set(busy.keys)
    assert busy.schedules["ziafs"]
    assert_no_keys(idle, but=["session"])
    assert_clean(locked)
    assert_clean(locked_again)


def test_manual_lock_and_waiting_calls(boot):
    guest = boot().mount("sweep=off")
    work = guest.work
    fd = work.hold(Case.waiting_write)
    guest.use()
    guest.user.run("zia lock")
    guest.take_image("locked: zia lock")
    waiting = [
        work.call("start", CHUNK, "write", fd, Case.waiting_write, 0, CHUNK),
        work.call("start", 0, "mkdir", f"{MOUNTPOINT}/{name(Case.waiting_name)}"),
    ]
    guest.wait_for_waiting(len(waiting))
    guest.take_image("locked, with calls waiting")
    guest.user.run("zia unlock")
    assert [work.finish(pid) for pid in waiting] == [0, 0]
    work.transfer("read", work.fds.pop(Case.waiting_write), Case.waiting_write, CHUNK)
    work.verify()

    locked, with_calls = guest.search()
    assert_clean(locked)
    assert_clean(with_calls)
    assert len(with_calls.pages(WAITING, ["application"])) == 2, "the callers hold their arguments"


def test_unmount(boot):
    guest = boot().mount()
    guest.use()
    guest.work.let_go()
    status = guest.status()
    guest.user.run(f"fusermount3 -u {MOUNTPOINT}")
    guest.wait_for_exit(status["pid"], status["guardian_pid"])
    guest.take_image("unmounted")

    (unmounted,) = guest.search()
    assert_clean(unmounted, but_keys=["session"])


def test_killed(boot):
    guest = boot().mount()
    guest.use()
    status = guest.status()
    guest.work.start_churning()
    time.sleep(1)
    guest.user.run(f"kill -9 {status['pid']}")
    guest.wait_for_exit(status["pid"], status["guardian_pid"])
    guest.take_image("killed while busy, files open")

    (killed,) = guest.search()
    # The kernel saved the threads' registers as they died, perhaps in the middle of a block.
    assert {kind for kind, owner in killed.keys if owner != "slab"} == {"session"}
    assert not killed.schedules
    assert not killed.pages(CONTENTS)
    assert not killed.pages(METADATA, (*OURS, "cache"))


def test_sweep_after_eviction(boot, report):
    guest = boot().mount()
    guest.use()
    drop_caches(guest)
    guest.take_image("cache dropped (control)")
    swept_mib = lock_and_sweep(guest)
    guest.take_image("cache dropped, locked, swept")
    report.notes.append(f"With the cache dropped, the sweep covered {swept_mib} MiB.")

    dropped, swept = guest.search()
    evicted = sum(dropped.pages(CONTENTS, ["free", "other"]).values())
    assert evicted > 2000
    assert_clean(swept)


def test_sweep_when_memory_is_full(boot, report):
    """Evicted pages may lie in the kernel's reserve, which nothing reaches without reclaim."""
    guest = boot().mount()
    guest.use()
    guest.root.run("truncate -s 1500M /home/ballast && cat /home/ballast >/dev/null")
    assert reclaim_counters(guest)["pgsteal_file"], "the control for the counters"
    time.sleep(2)
    swept_mib = lock_and_sweep(guest)
    guest.take_image("memory full, locked, swept")
    report.notes.append(f"With memory full, the sweep covered {swept_mib} MiB.")

    (swept,) = guest.search()
    assert not swept.pages(CONTENTS, (*OURS, "cache"))
    assert_no_keys(swept)


def test_the_most_that_a_sweep_leaves(boot, laptop, disk, report):
    """Every free page holds a marker, from a plain file that is larger than RAM."""
    ballast = laptop.home / "ballast"
    page = f"~ZIA~{Case.ballast:02x}~".encode().ljust(PAGE, b"\0")
    with ballast.open("wb") as file:
        file.writelines([page] * (RAM_BYTES * 5 // 4 // PAGE))
    laptop.run("debugfs", "-w", "-R", "write ballast ballast", disk)
    ballast.unlink()
    guest = boot().mount()
    guest.root.run("cat /home/ballast >/dev/null")
    drop_caches(guest)
    swept_mib = lock_and_sweep(guest)
    markers = guest.machine.image().markers()
    left_mib = sum(n for (case, _), n in markers.items() if case == Case.ballast) * PAGE >> 20
    report.notes.append(f"Of free memory, the sweep covered {swept_mib} MiB and left {left_mib}.")

    zones = guest.root.run("cat /proc/zoneinfo")
    reserve_mib = sum(map(int, re.findall(r"^ +high +(\d+)", zones, re.M))) * PAGE >> 20
    assert swept_mib > 700
    assert left_mib <= reserve_mib + 32


def test_init_on_free(boot):
    guest = boot(kernel_options="init_on_free=1").mount()
    guest.use()
    drop_caches(guest)
    guest.work.verify()
    guest.user.run("zia lock")
    guest.take_image("init_on_free=1, dropped, locked")
    assert guest.status()["sweep"]["state"] == "unneeded"

    (locked,) = guest.search()
    assert_clean(locked)
