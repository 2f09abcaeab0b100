"""A device is one ZIA_HOME, and the programs that run with it."""

import os
import pwd
import shlex
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

from rig import processes
from rig.waiting import wait_until

REPO = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("ZIA_BIN", REPO / "build/bin")).resolve()
PROGRAMS = ("keyd", "keyiod", "zia", "mount.ziafs")
REPORT = "sanitizer"

Argument = str | Path
Result = subprocess.CompletedProcess[str]
Process = subprocess.Popen[str]


class CommandError(Exception):
    def __init__(self, result: Result) -> None:
        command = shlex.join(map(str, result.args))
        super().__init__(f"{command} exited {result.returncode}\n{result.stdout}{result.stderr}")


class Device:
    """Runs commands as `user` (by default the caller), with our programs first on PATH."""

    def __init__(self, home: Path, user: str | None = None) -> None:
        self.home = home
        self.user = pwd.getpwnam(user) if user else None
        self.children: list[Process] = []
        # Words put before every command, such as ["ip", "netns", "exec", NAME].
        self.prefix: list[str] = []
        home.mkdir(mode=0o700)
        self.own(home)
        self.bin = self._copy_programs() if user else BIN
        # LeakSanitizer traces its own process, which a daemon allows only to root.
        leaks = int(not user and os.geteuid() == 0)
        report = f"log_path={home / REPORT}"
        self.env = {
            "PATH": f"{self.bin}:{os.environ['PATH']}:/usr/sbin:/sbin",
            "HOME": str(home),
            "ZIA_HOME": str(home),
            "LC_ALL": "C.UTF-8",
            # The machine's own logind is no part of a rig.
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={home}/no-bus",
            "ASAN_OPTIONS": f"{report}:detect_leaks={leaks}",
            "UBSAN_OPTIONS": f"{report}:print_stacktrace=1",
            "TSAN_OPTIONS": report,
        }

    def _copy_programs(self) -> Path:
        """The checkout may be in a directory that other users cannot read."""
        copies = self.directory("bin")
        for program in BIN.iterdir():
            if program.name in PROGRAMS:
                Path(shutil.copy(program, copies)).chmod(0o755)
        return copies

    def own(self, path: Path) -> Path:
        """Gives a file to this device's user."""
        if self.user:
            os.chown(path, self.user.pw_uid, self.user.pw_gid)
        return path

    def directory(self, name: str) -> Path:
        """A directory in this device's home, made if it is missing."""
        path = self.home
        for part in Path(name).parts:
            path /= part
            path.mkdir(mode=0o700, exist_ok=True)
            self.own(path)
        return path

    def spawn(self, *command: Argument, **options: Any) -> Process:
        """Starts a command in a process group of its own, with pipes unless told otherwise."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        defaults: dict[str, Any] = {**pipes, "env": self.env, "cwd": self.home}
        # A missing program of ours must not turn into another one of that name on PATH.
        program = self.bin / command[0] if command[0] in PROGRAMS else command[0]
        become = []
        if self.user:
            ids = [f"--reuid={self.user.pw_uid}", f"--regid={self.user.pw_gid}"]
            become = ["setpriv", *ids, "--clear-groups"]
        child = subprocess.Popen(
            [*self.prefix, *become, program, *command[1:]],
            text=True,
            errors="surrogateescape",
            start_new_session=True,
            **(defaults | options),
        )
        self.children = [other for other in self.children if other.returncode is None] + [child]
        return child

    def run(
        self,
        *command: Argument,
        check: bool = True,
        input: str = "",
        timeout: float | None = None,
        **options: Any,
    ) -> Result:
        """Runs a command to its end. With check, a failure raises with all that it printed."""
        child = self.spawn(*command, **options)
        stdout, stderr = child.communicate(input, timeout)
        result = subprocess.CompletedProcess(child.args, child.returncode, stdout, stderr)
        if check and result.returncode:
            raise CommandError(result)
        return result

    def log(self) -> str:
        """All that this device's daemons have logged."""
        logs = sorted([*self.home.glob("*.log"), *self.home.glob("state/*.log")])
        return "".join(path.read_text(errors="replace") for path in logs)

    def close(self) -> None:
        """Ends what was spawned: politely first, so that a leak checker gets its turn."""
        running = [child for child in self.children if child.poll() is None]
        for child in running:
            processes.end(child.pid, signal.SIGTERM, group=True)
        for child in running:
            try:
                child.wait(5)
            except subprocess.TimeoutExpired:
                processes.kill(-child.pid)


class Daemon:
    """A program that serves in the foreground, and logs to a file in its device's home."""

    def __init__(self, device: Device, *command: Argument) -> None:
        with (device.home / f"{Path(command[0]).name}.log").open("a") as log:
            self.process = device.spawn(*command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.pid = self.process.pid

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: processes.state(self.pid) == "T", "a daemon to stop")

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def stop(self, number: int = signal.SIGTERM) -> int:
        """Ends it with a signal, and returns its exit status."""
        if self.process.poll() is None:
            processes.end(self.pid, number)
        return self.process.wait(10)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)
