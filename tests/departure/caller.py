"""A program that uses the mount, one line of Python at a time.

A call that waits must not be the test's own, and a page fault would stop all its threads.
"""

import ast
import errno
import select
import sys

PREAMBLE = "import ctypes, fcntl, mmap, os, signal, socket; from pathlib import Path"


class Caller:
    """Starts in the top directory of an unlocked mount, and runs `setup` there."""

    def __init__(self, mount, setup="pass"):
        self.mount = mount
        command = (sys.executable, "-IS", __file__)
        self.process = mount.laptop.spawn(*command, cwd=mount.path, stderr=None)
        assert self.call(f"{PREAMBLE}; {setup}") is None

    def start(self, code):
        print(ascii(code), file=self.process.stdin, flush=True)

    def answers(self, timeout):
        return bool(select.select([self.process.stdout], [], [], timeout)[0])

    def result(self, timeout=20):
        """The value of the last expression, or the name of the errno that it failed with."""
        assert self.answers(timeout), f"the call still waits after {timeout} s"
        line = self.process.stdout.readline()
        assert line, f"the caller ended with status {self.process.wait()}"
        return ast.literal_eval(line)

    def call(self, code):
        self.start(code)
        return self.result()

    def assert_waiting(self):
        assert not self.answers(0.3), f"the call did not wait, and gave {self.result()!r:.200}"

    def start_waiting(self, code):
        """Starts a call, and checks that the mount holds it."""
        self.start(code)
        self.assert_waiting()
        self.mount.wait_for_callers(1)


def evaluate(code, names):
    *statements, last = ast.parse(code).body
    if not isinstance(last, ast.Expr):
        return exec(code, names)
    exec(compile(ast.Module(statements, []), "call", "exec"), names)
    return eval(compile(ast.Expression(last.value), "call", "eval"), names)


def serve():
    names = {}
    for line in sys.stdin:
        try:
            value = evaluate(ast.literal_eval(line), names)
        except OSError as error:
            value = errno.errorcode[error.errno]
        print(ascii(value), flush=True)


if __name__ == "__main__":
    serve()
