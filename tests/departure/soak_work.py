"""Work that checks itself, round after round, until a file appears: soak_work.py KIND STOP_FILE.

It runs in a directory of the mount, and prints the number of each round that it has finished.
"""

import hashlib
import itertools
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
FSX_SETTINGS = """
flen = 1048576
[opsize]
# fsx takes the EINVAL of an empty posix_fallocate for a failure.
min = 1
[weights]
close_open = 3
invalidate = 1
truncate = 2
fsync = 0.2
fdatasync = 0.2
posix_fallocate = 1
punch_hole = 1
sendfile = 3
posix_fadvise = 1
copy_file_range = 1
"""


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def fsx(number):
    Path("fsx.toml").write_text(FSX_SETTINGS)
    run(REPO / ".tools/bin/fsx", "-q", "-f", "fsx.toml", "-N", "500", "-S", str(number), "file")


def database(number):
    """Two connections, so that they meet in the shared mapping of the WAL index."""
    with closing(sqlite3.connect("db")) as writer, closing(sqlite3.connect("db")) as reader:
        assert writer.execute("pragma journal_mode=wal").fetchone() == ("wal",)
        writer.execute("create table if not exists t(n integer primary key, data, digest)")
        for row in range(20 * number, 20 * number + 20):
            data = random.randbytes(random.randrange(9000))
            with writer:
                writer.execute("insert into t values(?, ?, ?)", (row, data, digest(data)))
                writer.execute("delete from t where n = ?", (row - 200,))
            newest = reader.execute("select max(n), count(*) from t").fetchall()
            assert newest == [(row, min(row + 1, 200))]
        assert all(digest(a) == b for a, b in reader.execute("select data, digest from t"))
        assert reader.execute("pragma integrity_check").fetchall() == [("ok",)]


def digest(data):
    return hashlib.sha256(data).digest()


def git(number):
    command = ("git", "-c", "user.name=soak", "-c", "user.email=soak@example.invalid")
    run(*command, "init", "--quiet", "--initial-branch=main")
    files = {Path(f"dir{n}/file{number % 7}"): random.randbytes(20_000) for n in range(4)}
    for path, content in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    run(*command, "add", ".")
    run(*command, "commit", "--quiet", "--message", str(number))
    run("rm", "-r", "dir0", "dir1")
    run(*command, "checkout", "--quiet", ".")
    assert all(path.read_bytes() == content for path, content in files.items())
    assert int(run(*command, "rev-list", "--count", "HEAD")) == number + 1
    if number % 5 == 0:
        run(*command, "repack", "-adq")
        run(*command, "fsck", "--strict", "--no-progress")


def compile_and_run(number):
    """Compiles part of this project, and a program that is run from the mount."""
    run("cp", "-r", REPO / "base", ".")
    Path("main.c").write_text(f'#include <stdio.h>\nint main(void) {{ printf("{number}"); }}\n')
    options = ("-D_GNU_SOURCE", "-I.", "-save-temps", "-o", "program")
    run("cc", *options, "main.c", "base/paths.c", "base/socket.c")
    assert int(run("./program")) == number


KINDS = {work.__name__: work for work in (fsx, database, git, compile_and_run)}

if __name__ == "__main__":
    for round_number in itertools.count():
        KINDS[sys.argv[1]](round_number)
        print(round_number, flush=True)
        if Path(sys.argv[2]).exists():
            break
