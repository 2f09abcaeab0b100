"""Changes files in the current directory until it is killed: writer.py SEED.

Every file holds a prefix of DATA, or zeros where nothing was written. A line "PATH SIZE" promises
that so many bytes are on disk, until the next line for that path.
"""

import itertools
import os
import random
import sys
from pathlib import Path

DATA = random.Random(0).randbytes(200_000)


def sync(path):
    fd = os.open(path, os.O_RDONLY)
    os.fsync(fd)
    os.close(fd)


def promise(path, size):
    os.write(1, f"{path} {size}\n".encode())


def change(path, choose):
    with open(path, "r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.write(DATA[size : size + choose(1, 20_000)])
        os.fdatasync(file.fileno())
        size = file.tell()
        promise(path, size)
        start = choose(size)
        os.pwrite(file.fileno(), DATA[start : start + choose(9000)], start)
        if choose(4) == 0:
            size = choose(size)
            promise(path, size)
            file.truncate(size)
        file.seek(size)
        for _ in range(choose(30)):
            file.write(DATA[file.tell() :][: choose(600)])


def save_in_new_directory(number, choose):
    directory = Path(f"saved{number}")
    path, size = directory / ("n" * choose(1, 256)), choose(9000)
    directory.mkdir()
    (directory / "draft").write_bytes(DATA[:size])
    sync(directory / "draft")
    (directory / "draft").rename(path)
    sync(directory)
    sync(".")
    promise(path, size)


def scribble(number, choose):
    directory = Path(f"scribbled{number}")
    directory.mkdir()
    (directory / ("n" * choose(1, 256))).write_bytes(DATA[: choose(30_000)])
    with open(directory / "sparse", "wb") as file:
        start = file.seek(choose(100_000))
        file.write(DATA[start : start + 5000])


if __name__ == "__main__":
    choose = random.Random(sys.argv[1]).randrange
    logs = [Path(f"log{number}") for number in range(3)]
    for log in logs:
        log.touch()
    sync(".")
    for number in itertools.count():
        change(logs[choose(3)], choose)
        if number < 60:
            save_in_new_directory(number, choose)
            scribble(number, choose)
