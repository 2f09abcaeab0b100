"""Every experiment. To add one, add it to EXPERIMENTS."""

import re

from bench import procedures
from bench.systems import PEERS
from bench.trial import Experiment, Workload

RIVALS = ("plain", *PEERS, "zia")
PAPER = ("plain", "bindfs", "gocryptfs", "zia", "zia-14ms")

WRITE = "dd if=/dev/zero bs=128k count={4096} status=none of="
READ = "dd of=/dev/null bs=128k status=none if="
FIO = "fio --name=job --randseed=1 --fallocate=none --invalidate=0 --bs=4k"


def untar(archive: str, directory: str) -> str:
    return f"mkdir {directory}; tar --no-same-owner -xf {archive} -C {directory}"


def grep(directory: str) -> str:
    """Reads every file to its end, since it finds nothing."""
    return f"grep -r 'no[ ]such[ ]text' {directory} || test $? = 1"


def both(command: str) -> str:
    """Runs a command for $n=1 and $n=2 at once, and fails if either does."""
    return f"job() {{ n=$1; {command}; }}; job 1 & job 2; wait $!"


def inserts(journal: str, count: str) -> str:
    """Each row is a transaction of its own, and synced."""
    schema = f"pragma journal_mode={journal}; pragma synchronous=full; create table t(n, data);"
    rows = f"seq -f 'insert into t values(%g, randomblob(200));' {count}"
    return f"(echo '{schema}'; {rows}) | sqlite3 -bail {journal}.db"


def dbench_seconds(output: str) -> float:
    """The time for 1,000 MB."""
    return 1000 / float(re.findall(r"Throughput ([\d.]+) MB/sec", output)[0])


TREE = ("untar",)
RACE = (
    Workload("write", WRITE + "big"),
    Workload("read", READ + "big", "mount", ("write",)),
    Workload(
        "random-write",
        FIO + " --filename=big --rw=randwrite --ioengine=psync --number_ios={20000}",
        needs=("write",),
    ),
    Workload("untar", untar("@tree", "tree")),
    Workload("ls", "ls -lR tree", "mount", TREE),
    Workload("grep", grep("tree"), "mount", TREE),
    Workload("grep-again", grep("tree"), needs=("grep",)),
    Workload("find-again", "find tree -size +100k", needs=("grep",)),
    Workload("cp", "cp -r tree/@part copy", "mount", TREE),
    Workload("rm", "rm -rf tree", needs=TREE),
)

ANDREW = (
    Workload(
        "andrew",
        f"{untar('@project', 'project')}; cd project; ls -lR; {grep('.')}; eval @build",
        setup='ln -sfnT "$PWD/project" @configured_in',
    ),
)

DIRECTORIES = (
    Workload("mkdirs", "seq {1000} | xargs mkdir; seq -f %g/file {1000} | xargs touch"),
    Workload("scan", "find .", "mount", ("mkdirs",)),
    Workload("first-key", "test -e {500}/file", "mount", ("mkdirs",)),
)

FILES = "seq -f f%g {10000} | xargs"
OPERATIONS = (
    Workload("op-mkdir", "seq -f d%g {10000} | xargs mkdir"),
    Workload("op-create", FILES + " touch"),
    Workload("op-lookup", FILES + " stat", "mount", ("op-create",)),
    Workload("op-readdir", "ls -f", "mount", ("op-create",)),
    Workload("op-write-page", "dd if=/dev/zero of=pages bs=4k count={10000} status=none"),
    Workload(
        "op-read-page", "dd if=pages of=/dev/null bs=4k status=none", "mount", ("op-write-page",)
    ),
    Workload("op-unlink", FILES + " rm", needs=("op-create",)),
)

MIXED = (
    Workload("sqlite", inserts("delete", "{1000}")),
    Workload("sqlite-wal", inserts("wal", "{3000}")),
    Workload("append", "dd if=/dev/zero of=log bs=100 count={100000} oflag=append conv=notrunc"),
    Workload(
        "mmap-write",
        FIO + " --filename=mapped --ioengine=mmap --rw=randwrite --end_fsync=1",
        setup="dd if=/dev/zero of=mapped bs=128k count={1024}",
    ),
    Workload(
        "mmap-read",
        FIO + " --filename=mapped --ioengine=mmap --rw=randread",
        "mount",
        ("mmap-write",),
    ),
    Workload(
        "postmark",
        "printf '%s\\n' 'set number {5000}' 'set transactions {20000}' run quit | postmark 2>&1"
        " | awk '/Error/ { exit 1 }'",
    ),
    Workload("dbench", "dbench --timelimit=$((2 + {8})) --directory=. 2", seconds=dbench_seconds),
)

PARALLEL = (
    Workload("two-writes", both(WRITE + "big$n")),
    Workload("two-reads", both(READ + "big$n"), "mount", ("two-writes",)),
    Workload("two-untars", both(untar("@tree", "tree$n"))),
    Workload("two-greps", both(grep("tree$n")), "mount", ("two-untars",)),
)

DISK = (
    Workload("disk-read", READ + "big", "store", setup=WRITE + "big"),
    Workload("disk-grep", grep("tree"), "store", setup=untar("@tree", "tree")),
)

EXPERIMENTS = (
    Experiment("race", "Ten everyday workloads (cp is the paper's figure 8)", RIVALS, RACE),
    Experiment("andrew", "Modified Andrew benchmark (figure 4)", (*PAPER, "zia-npc"), ANDREW),
    Experiment("operations", "Single operations (figure 5)", PAPER, OPERATIONS),
    Experiment("directories", "Directories and their keys (figures 6 and 7)", PAPER, DIRECTORIES),
    Experiment("departure", "Departure and return (figure 9)", ("zia",), (), procedures.departure),
    Experiment("mixed", "Databases, appends, mappings and servers", RIVALS, MIXED),
    Experiment("parallel", "Two callers at once", RIVALS, PARALLEL),
    Experiment("disk", "A store that is not cached", RIVALS, DISK),
    Experiment("upkeep", "Mounting, status and idling", ("zia",), (), procedures.upkeep),
)
