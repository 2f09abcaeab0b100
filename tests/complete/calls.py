"""System calls that Python lacks, and their errors as values."""

import ctypes
import errno
import os

from rig.kernel import libc

NOREPLACE, EXCHANGE = 1, 2
KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE = 1, 3, 16
AT_FDCWD = -100


def check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def rename(old, new, flags):
    check(libc.renameat2(AT_FDCWD, bytes(old), AT_FDCWD, bytes(new), flags))


def fallocate(fd, mode, offset, length):
    check(libc.fallocate64(fd, mode, ctypes.c_int64(offset), ctypes.c_int64(length)))


def outcome(call, *arguments):
    """What a call returns, or the name of its error."""
    try:
        return call(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]


def data_extents(fd):
    """The (start, end) of each stretch that is no hole."""
    extents, end = [], 0
    while (start := outcome(os.lseek, fd, end, os.SEEK_DATA)) != "ENXIO":
        end = os.lseek(fd, start, os.SEEK_HOLE)
        extents.append((start, end))
    return extents


def attributes(path):
    return {name: os.getxattr(path, name) for name in os.listxattr(path)}
