"""What the laptop's user does with the mount: one file or directory for each case."""

import errno
import mmap
import os

from tests.ram.markers import Case, name

SIZE = 1 << 20
CHUNK = 128 << 10
SMALL_FILES, SMALL_SIZE = 200, 5000
TAIL_SIZE = 1000
NAMES, LINKS, TEXT_SIZE = 100, 20, 200
CREATE = os.O_RDWR | os.O_CREAT

# The files that the store already holds when the guest starts.
STORED = [Case.read, Case.read_ahead, Case.read_open, Case.patched]
STORED += [Case.mapped, Case.mapped_private, Case.mapped_closed]


class Workload:
    """Drives guest/calls.c, and checks every byte that it reads."""

    def __init__(self, port, mountpoint):
        self.port, self.mountpoint = port, mountpoint
        self.fds, self.maps = {}, {}

    def attempt_all(self, calls):
        """One round trip for all."""
        lines = (" ".join(str(int(w) if isinstance(w, int) else w) for w in call) for call in calls)
        first = self.port.ask("\n".join(lines))
        return [int(first), *(int(self.port.receive()) for _ in calls[1:])]

    def attempt(self, *words):
        return self.attempt_all([words])[0]

    def expect(self, wanted, calls):
        for call, result in zip(calls, self.attempt_all(calls), strict=True):
            assert result == wanted, call

    def call(self, *words):
        result = self.attempt(*words)
        assert result >= 0, f"{words}: {os.strerror(-result)}"
        return result

    def path(self, case, *more):
        return "/".join(map(str, (self.mountpoint, case.name, *more)))

    def transfer(self, verb, handle, case, size=SIZE):
        length = min(CHUNK, size)
        self.expect(length, [(verb, handle, case, at, length) for at in range(0, size, CHUNK)])

    def whole_file(self, verb, case, size=SIZE):
        self.transfer(f"{verb}-file", self.path(case), case, size)

    def small_files(self, verb, case, size=SMALL_SIZE):
        if verb == "write":
            self.call("mkdir", self.path(case))
        paths = (self.path(case, number) for number in range(SMALL_FILES))
        self.expect(size, [(f"{verb}-file", path, case, 0, size) for path in paths])

    def hold(self, case):
        self.fds[case] = self.call("open", self.path(case), CREATE)
        return self.fds[case]

    def close(self, case):
        self.call("close", self.fds.pop(case))

    def map(self, case, flags=mmap.MAP_SHARED):
        self.maps[case] = self.call("map", self.fds[case], SIZE, flags)
        return self.maps[case]

    def names(self, case):
        """Every tenth is too long to be stored as a name."""
        return [name(case, number) * (1 if number % 10 else 15) for number in range(NAMES)]

    def make_metadata(self, names, links, xattrs):
        for case in (names, links, xattrs):
            self.call("mkdir", self.path(case))
        paths = (self.path(names, each) for each in self.names(names))
        self.expect(0, [("write-file", path, names, 0, 0) for path in paths])
        for number in range(LINKS):
            target = "".join(name(links, record) for record in range(TEXT_SIZE // 16))
            self.call("symlink", self.path(links, number), target)
        self.call("setxattr", self.path(xattrs), f"user.{name(xattrs)}", xattrs, TEXT_SIZE)

    def read_metadata(self, names, links, xattrs):
        fd = self.call("open", self.path(names), os.O_RDONLY)
        assert self.call("list", fd) == NAMES + 2
        self.call("close", fd)
        for number in range(LINKS):
            assert self.call("readlink", self.path(links, number), links) == TEXT_SIZE // 16 * 16
        xattr = f"user.{name(xattrs)}"
        assert self.call("getxattr", self.path(xattrs), xattr, xattrs, TEXT_SIZE) == TEXT_SIZE

    def prepare(self):
        """Runs on the host, so that the guest meets these markers only by reading them."""
        for case in STORED:
            self.whole_file("write", case)
        self.small_files("write", Case.read_small)
        self.make_metadata(Case.name_listed, Case.link_read, Case.xattr_read)

    def fill(self):
        """Brings every marker into RAM, and frees none."""
        self.fill_by_reading()
        self.fill_by_writing()
        self.make_metadata(Case.name_created, Case.link_created, Case.xattr_set)
        missing = (self.path(Case.name_created, each) for each in self.names(Case.name_missing))
        self.expect(-errno.ENOENT, [("stat", path) for path in missing])
        self.read_metadata(Case.name_listed, Case.link_read, Case.xattr_read)

    def fill_by_reading(self):
        self.whole_file("read", Case.read)
        self.whole_file("read", Case.read_ahead, size=20000)
        self.small_files("read", Case.read_small)
        self.transfer("read", self.hold(Case.read_open), Case.read_open)
        for case in (Case.mapped, Case.mapped_closed, Case.mapped_private):
            self.hold(case)
            flags = mmap.MAP_PRIVATE if case == Case.mapped_private else mmap.MAP_SHARED
            self.transfer("load", self.map(case, flags), case)
        self.close(Case.mapped_closed)

    def fill_by_writing(self):
        for case in (Case.written, Case.deleted, Case.replaced):
            self.whole_file("write", case)
        for case in (Case.truncated_closed, Case.truncated_on_open, Case.punched):
            self.whole_file("write", case)
        for case in (Case.written_small, Case.deleted_small):
            self.small_files("write", case)
        self.small_files("write", Case.tail, TAIL_SIZE)
        patch = ("write-file", self.path(Case.patched), Case.patched)
        self.expect(512, [(*patch, offset, 512) for offset in range(96, SIZE, 16384)])
        for case in (Case.written_open, Case.truncated_open):
            self.transfer("write", self.hold(case), case)
        for case in (Case.unlinked_open, Case.unlinked_closed):
            self.transfer("write", self.hold(case), case)
        for case in (Case.dirty, Case.dirty_closed, Case.synced):
            self.call("ftruncate", self.hold(case), SIZE)
            self.transfer("store", self.map(case), case)

    def start_churning(self):
        """Keeps the server encrypting contents and names. Returns the processes that do it."""
        fd = self.hold(Case.filler)
        write = ("write", fd, Case.filler, 0, CHUNK)
        empty, full = f"{self.mountpoint}/churn", f"{self.mountpoint}/full"
        for directory in (empty, full, f"{full}/inner"):
            self.call("mkdir", directory)
        rename = ("rename", empty, full)
        self.call(*write)
        churners = [
            self.call("repeat", CHUNK, *write),
            self.call("repeat", -errno.ENOTEMPTY, *rename),
        ]
        self.close(Case.filler)
        return churners

    def start_load(self, case):
        return self.call("start", CHUNK, "load", self.maps[case], case, 0, CHUNK)

    def start_read(self, case):
        return self.call("start", CHUNK, "read", self.fds[case], case, 0, CHUNK)

    def finish(self, pid):
        """0 if its call gave the right result, else an errno, or minus the signal that ended it."""
        return self.attempt("finish", pid)

    def discard(self):
        """The calls that make the kernel free pages. They come last, so few are reused."""
        self.call("close", self.call("open", f"{self.mountpoint}/empty", CREATE))
        self.call("msync", self.maps[Case.synced], SIZE)
        self.close(Case.dirty_closed)
        self.expect(0, [("unlink", self.path(Case.deleted_small, n)) for n in range(SMALL_FILES)])
        for case in (Case.deleted, Case.unlinked_open, Case.unlinked_closed):
            self.call("unlink", self.path(case))
        self.close(Case.unlinked_closed)
        self.call("rename", f"{self.mountpoint}/empty", self.path(Case.replaced))
        self.call("ftruncate", self.fds[Case.truncated_open], TAIL_SIZE)
        self.call("truncate", self.path(Case.truncated_closed), TAIL_SIZE)
        truncated = self.call("open", self.path(Case.truncated_on_open), os.O_RDWR | os.O_TRUNC)
        self.call("close", truncated)
        self.call("punch", self.hold(Case.punched), TAIL_SIZE, SIZE)
        self.close(Case.punched)
        self.read_metadata(Case.name_listed, Case.link_read, Case.xattr_read)
        # The kernel may have written these back by now.
        self.transfer("store", self.maps[Case.dirty], Case.dirty)

    def verify(self):
        for case, handle in self.maps.items():
            self.transfer("load", handle, case)
        for case, fd in self.fds.items():
            self.transfer("read", fd, case, TAIL_SIZE if case == Case.truncated_open else SIZE)
        for case in (*STORED, Case.written, Case.dirty_closed):
            self.whole_file("read", case)
        for case in (Case.truncated_closed, Case.punched):
            self.whole_file("read", case, size=TAIL_SIZE)
        for case in (Case.read_small, Case.written_small):
            self.small_files("read", case)
        self.small_files("read", Case.tail, TAIL_SIZE)
        self.read_metadata(Case.name_listed, Case.link_read, Case.xattr_read)
        self.read_metadata(Case.name_created, Case.link_created, Case.xattr_set)

    def let_go(self):
        for case in list(self.fds):
            self.close(case)
        while self.maps:
            self.call("unmap", self.maps.popitem()[1], SIZE)
