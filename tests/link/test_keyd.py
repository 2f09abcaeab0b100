"""keyd's commands, as a person or a script uses them."""

import os
import pty
import re
import signal
import socket
import struct
import subprocess
import termios

import pytest

from rig import BIN, Laptop, Token, wait_until
from rig.device import Daemon
from rig.token import PIN
from tests.link.helpers import Client, Reference, refused
from tests.reference import keys, state


def status(token):
    return dict(line.split(": ") for line in token.run("keyd", "status").stdout.splitlines())


def vault(token):
    return token.home / "state/token.vault"


def audience_of(token, pin=PIN):
    return state.read_vault(token.home, pin)[1][0][0]


@pytest.fixture
def blank(rig):
    return rig.device(Token)


class Terminal:
    def __init__(self, device, *command):
        self.near, self.far = pty.openpty()
        self.process = device.spawn(*command, stdin=self.far, stderr=self.far)
        self.screen = ""

    def wait_for(self, text):
        start = len(self.screen)
        while text not in self.screen[start:]:
            self.screen += os.read(self.near, 1).decode()

    def answer(self, question, text):
        self.wait_for(question)
        os.write(self.near, text.encode() + b"\n")

    def echoes(self):
        return bool(termios.tcgetattr(self.far)[3] & termios.ECHO)


def test_init_prints_the_key_alone_and_stores_no_secret(blank):
    printed = blank.run("keyd", "init", "--pin-file", blank.pin_file).stdout
    assert re.fullmatch(r"([0-9A-F]{4}-){11}[0-9A-F]{4}\n", printed)
    signer, [(_, _, key)] = state.read_vault(blank.home, PIN)
    assert key == keys.key_encrypting_key(printed)
    stored = b"".join(path.read_bytes() for path in (blank.home / "state").iterdir())
    for secret in (key, bytes(signer), keys.recovery_secret(printed)[:20], PIN.encode()):
        assert secret not in stored
    assert vault(blank).stat().st_mode & 0o777 == 0o600


def test_init_never_replaces_a_token(token):
    before = vault(token).read_bytes()
    for options in ([], ["--recover"]):
        command = ("keyd", "init", "--pin-file", token.pin_file, *options)
        refused(token, *command, input=token.recovery_key, says="already a token.*hint")
    assert vault(token).read_bytes() == before


def test_one_of_several_inits_wins(blank):
    racers = [blank.spawn("keyd", "init", "--pin-file", blank.pin_file) for _ in range(4)]
    (printed,) = filter(None, [racer.communicate()[0] for racer in racers])
    assert audience_of(blank) == keys.audience(printed)


def test_no_token_is_left_if_its_key_cannot_be_shown(blank):
    with open("/dev/full", "w") as full:
        result = blank.run("keyd", "init", input=PIN, stdout=full, check=False)
    assert result.returncode == 1 and "no token was made" in result.stderr
    assert not vault(blank).exists()


def test_a_closed_output_does_not_put_the_key_in_a_file(blank):
    script = '"$0" init --pin-file "$1" <&- >&-'
    refused(blank, "sh", "-c", script, BIN / "keyd", blank.pin_file, says="no token was made")
    assert [path for path in (blank.home / "state").iterdir() if path.stat().st_size] == []


def test_a_recovery_key_is_forgiving_but_checked(blank):
    key = "0123-4567-89AB-CDEF-0011-2233-4455-6677-8899-AABB"
    checksum = keys.derive(bytes.fromhex(key.replace("-", "")) + bytes(12), "recovery check")
    key += "-" + checksum[:4].hex("-", 2).upper()
    command = ("keyd", "init", "--recover", "--pin-file", blank.pin_file)

    typos = [key[:at] + "7F"[key[at] == "7"] + key[at + 1 :] for at in range(0, len(key), 5)]
    for typo in [*typos, "1023" + key[4:], "G" + key[1:]]:
        refused(blank, *command, input=typo, says="typo.*nothing was changed")
    for wrong, cause in (
        ("", "short"),
        (key[1:], "short"),
        (key + "0", "long"),
        (key * 99, "long"),
    ):
        refused(blank, *command, input=wrong, says=f"too {cause}")
    assert not vault(blank).exists()

    for variant in (
        key.lower().replace("-", ""),
        "\ufeff  " + key.replace("-", "\r\n") + "\r\n\r\n",
        key.replace("0", "O").replace("1", "l").replace("-", " \u2013\u00a0"),
    ):
        assert blank.run(*command, input=variant).stdout == ""
        assert audience_of(blank) == keys.audience(key)
        vault(blank).unlink()


def test_pin_files_in_their_usual_variants(token):
    def unlock(data):
        token.pin_file.write_bytes(data)
        return "keyd", "unlock", "--pin-file", token.pin_file

    for text in (PIN, f"\ufeff{PIN}\r\n", f" {PIN} \n\n"):
        token.run("keyd", "lock")
        token.run(*unlock(text.encode()))
        assert status(token)["state"] == "unlocked"
    token.run("keyd", "lock")
    for data, cause in (
        (PIN.upper().encode(), "wrong PIN"),
        (b"123\n", "too short"),
        (b"x" * 257, "too long"),
        (f"PIN:\n{PIN}\n".encode(), "not one line"),
        (PIN.encode("utf-16"), "UTF-8"),
    ):
        refused(token, *unlock(data), says=cause)
    refused(token, "keyd", "unlock", "--pin-file", "/dev/zero", says="too long")
    refused(token, "keyd", "unlock", "--pin-file", "missing", says="missing: No such file")
    assert status(token)["state"] == "locked"
    token.run("keyd", "unlock", input=PIN + "\n")
    assert status(token)["state"] == "unlocked"


def test_a_terminal_asks_twice_and_does_not_echo(blank):
    for second, code in (("other words", 1), ("own words", 0)):
        terminal = Terminal(blank, "keyd", "init")
        terminal.answer("Choose a PIN: ", "own words")
        terminal.answer("again: ", second)
        terminal.wait_for("differ" if code else "paper")
        assert terminal.process.wait() == code
        assert "words" not in terminal.screen and terminal.echoes()
        assert vault(blank).exists() == (code == 0)
    assert audience_of(blank, "own words") == keys.audience(terminal.process.stdout.read())


def test_an_interrupted_prompt_restores_the_echo(blank):
    terminal = Terminal(blank, "keyd", "init")
    terminal.wait_for("PIN: ")
    assert not terminal.echoes()
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.process.wait() == -signal.SIGINT
    assert terminal.echoes()


def test_a_recovery_key_may_be_typed_over_several_lines(token, blank):
    terminal = Terminal(blank, "keyd", "init", "--recover")
    terminal.answer("Recovery key: ", token.recovery_key.replace("-", "\n", 3))
    terminal.answer("Choose a PIN: ", PIN)
    terminal.answer("again: ", PIN)
    assert terminal.process.wait() == 0
    assert audience_of(blank) == keys.audience(token.recovery_key)


@pytest.mark.parametrize("wrong_pin", [False, True])
def test_run_starts_locked_without_the_right_pin(blank, wrong_pin):
    blank.init()
    blank.pin_file.write_text("another")
    blank.start(unlocked=wrong_pin)
    assert status(blank)["state"] == "locked"
    assert ("wrong PIN" in blank.log()) == wrong_pin
    refused(blank, "keyd", "pair", says="locked.*keyd unlock")


@pytest.mark.parametrize(
    ("host", "reached_at"), [("127.0.0.1", "localhost"), ("[::1]", "[::1]")], ids=["IPv4", "IPv6"]
)
def test_a_free_port_and_one_home_for_both_sides(blank, host, reached_at):
    blank.init()
    Daemon(blank, "keyd", "run", "--listen", f"{host}:0", "--pin-file", blank.pin_file)
    wait_until(lambda: blank.run("keyd", "status", check=False).returncode == 0, "keyd")
    shown, _, port = status(blank)["listening"].rpartition(":")
    assert shown == host
    blank.run("zia", "pair", blank.pairing_code(), "--token", f"{reached_at}:{port}")
    Daemon(blank, "keyiod")
    wait_until(lambda: f"connected from {host}:" in status(blank)["laptop"], "a session")


@pytest.mark.parametrize("nohup", [False, True])
def test_a_hang_up_ends_the_daemons_in_good_order_unless_it_is_ignored(rig, blank, nohup):
    laptop = rig.device(Laptop)
    blank.init()
    blank.prefix = laptop.prefix = ["env", f"--{'ignore' if nohup else 'default'}-signal=HUP"]
    blank.start()
    laptop.start()
    Client(laptop).status()
    for daemon in (blank.keyd, laptop.keyiod):
        daemon.process.send_signal(signal.SIGHUP)
    if nohup:
        assert status(blank)["state"] == "unlocked"
        assert Client(laptop).status()["tokens"] == []
    else:
        assert blank.keyd.process.wait() == laptop.keyiod.process.wait() == 0


def test_mistakes_are_named(token, blank):
    refused(blank, "keyd", "run", says="no token.*keyd init")
    refused(blank, "keyd", "status", says="not running.*keyd init", code=3)
    blank.init()
    refused(blank, "keyd", "pair", says="not running.*keyd run", code=3)
    refused(blank, "keyd", "run", "--listen", token.address, says="in use.*--listen")
    for address in ("::1:80", "127.0.0.1:65536", "127.0.0.1:", "[::1", ":80"):
        refused(blank, "keyd", "run", "--listen", address, says="not HOST:PORT")
    refused(token, "keyd", "run", "--listen", blank.address, says="another keyd")
    refused(token, "keyd", "unbind", "no\x1bbody", says=r"no laptop named 'no\\x1bbody'")
    for words in (["frobnicate"], ["unbind"], ["pair", "now"], ["lock", "--recover"], ["--pin"]):
        refused(token, "keyd", *words, says="usage|--help", code=2)


@pytest.mark.parametrize(("name", "advice"), [("vault", "--recover"), ("bindings", "pair")])
def test_a_damaged_file_is_named_and_kept(token, name, advice):
    Reference(token).pair()
    token.keyd.stop()
    path = token.home / f"state/token.{name}"
    whole = path.read_bytes()
    for damaged in (b"", whole[:-1], whole[:50] + bytes([whole[50] ^ 1]) + whole[51:]):
        path.write_bytes(damaged)
        command = ("keyd", "run", "--listen", token.address, "--pin-file", token.pin_file)
        refused(token, *command, says=f"token.{name} is damaged.*{advice}")
        assert path.read_bytes() == damaged


def test_unbind_works_on_a_stopped_token(token):
    for name in ("kept", "stolen"):
        Reference(token).pair(name=name)
    token.keyd.stop()
    token.run("keyd", "unbind", "Stolen")
    assert [laptop.name for laptop in state.read_bindings(token.home)] == ["kept"]


def test_the_times_of_a_binding_start_unset_and_are_kept(token):
    Reference(token).pair(name="old")
    token.keyd.stop()
    path = token.home / "state/token.bindings"
    data = path.read_bytes()[:-32] + struct.pack("<QQ", 1 << 40, 7)
    path.write_bytes(data + state.checksum(data))
    token.start()
    Reference(token).pair(name="new")
    times = {laptop.name: rest for laptop, *rest in state.read_timed_bindings(token.home)}
    assert times == {"old": [1 << 40, 7], "new": [0, 0]}


def test_an_unbind_that_cannot_be_saved_says_so(token):
    laptop = Reference(token).pair()
    (token.home / "state/token.bindings.tmp").mkdir()
    refused(token, "keyd", "unbind", "reference", says="still bound.*keyd lock")
    laptop.connect()


def test_silent_callers_do_not_block_commands(token):
    callers = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(40)]
    for caller in callers:
        caller.connect(str(token.home / "state/keyd.socket"))
    assert status(token)["state"] == "unlocked"
    for caller in callers:
        caller.close()


def test_keyd_needs_only_libc_and_libsodium():
    dynamic = subprocess.check_output(["readelf", "-d", BIN / "keyd"], text=True)
    needed = set(re.findall(r"NEEDED.*\[lib(\w+)", dynamic))
    sanitizers = {"asan", "ubsan", "tsan", "m", "gcc_s"}
    assert needed - sanitizers == {"c", "sodium"}
