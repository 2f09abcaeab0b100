"""A two-CPU machine in QEMU's software emulation, whose RAM the test can copy."""

import contextlib
import json
import mmap
import os
import socket
import subprocess

from tests.ram.image import PAGE, Image
from tests.ram.initramfs import kernel_image

# Below 512 MiB Linux turns huge pages off, which changes the order that pages are reused in.
RAM_BYTES = 1 << 30
END = "end of output, status"


class Port:
    """A stream of lines to and from a program."""

    def __init__(self):
        self.near, self.far = socket.socketpair()
        self.near.settimeout(90)
        self.lines = self.near.makefile(errors="replace")

    def receive(self):
        line = self.lines.readline()
        if not line:
            raise EOFError("the program has ended")
        return line.rstrip("\n")

    def ask(self, line):
        self.near.sendall(line.encode() + b"\n")
        return self.receive()

    def close(self):
        for each in (self.lines, self.near, self.far):
            each.close()


class Shell(Port):
    def attempt(self, command):
        """Returns the exit status and the output."""
        lines = [self.ask(f"{{ {command}\n}} </dev/null; echo {END} $?")]
        while END not in lines[-1]:
            lines.append(self.receive())
        text, _, status = "\n".join(lines).rpartition(END)
        return int(status), text

    def run(self, command):
        status, text = self.attempt(command)
        assert status == 0, f"{command} exited {status}\n{text}"
        return text


class Machine:
    def __init__(self, initramfs, disk, cable, kernel_options=""):
        self.root, self.user, self.calls, self.census = Shell(), Shell(), Port(), Port()
        self.monitor = Port()
        self.disk, self.console = disk, disk.with_name("console")
        self.ram = os.memfd_create("ram")
        os.ftruncate(self.ram, RAM_BYTES)
        serial = [self.root, self.user, self.calls, self.census]
        self.ports = [self.monitor, *serial]
        line = f"console=ttyS0 quiet panic=-1 pages={RAM_BYTES // PAGE} {kernel_options}"
        command = [
            *("setpriv", "--pdeathsig=KILL"),
            *("nice", "qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none"),
            *("-accel", "tcg,thread=multi", "-cpu", "max,la57=off", "-smp", "2"),
            *("-machine", "pc,memory-backend=ram", "-object"),
            f"memory-backend-file,id=ram,size={RAM_BYTES},share=on,mem-path=/dev/fd/{self.ram}",
            *("-kernel", kernel_image(), "-initrd", initramfs, "-append", line),
            *("-serial", f"file:{self.console}", "-device", "virtio-serial"),
            *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
            *("-netdev", f"socket,id=cable,fd={cable.plug.fileno()}"),
            *("-device", "virtio-net,netdev=cable,romfile="),
        ]
        for number, port in enumerate(self.ports):
            command += ["-chardev", f"socket,id=port{number},fd={port.far.fileno()}"]
            if port is self.monitor:
                command += ["-mon", f"port{number},mode=control"]
            else:
                command += ["-device", f"virtserialport,chardev=port{number},nr={number}"]
        inherited = [self.ram, cable.plug.fileno(), *(port.far.fileno() for port in self.ports)]
        self.qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=inherited)
        for port in self.ports:
            port.far.close()

    def wait_for_boot(self):
        for port in self.ports:
            port.receive()
        self._control("qmp_capabilities")

    def _control(self, command):
        answer = json.loads(self.monitor.ask(json.dumps({"execute": command})))
        while "event" in answer:
            answer = json.loads(self.monitor.receive())
        assert "return" in answer, answer

    @contextlib.contextmanager
    def paused(self):
        """Its clocks stop too."""
        self._control("stop")
        yield
        self._control("cont")

    def image(self):
        """All of RAM at this instant. Nothing runs in the guest until the copy is made."""
        with self.paused(), mmap.mmap(self.ram, RAM_BYTES, prot=mmap.PROT_READ) as ram:
            image = Image(ram)
        image.census = self.census.ask("")
        return image

    def switch_off(self):
        self.qemu.kill()
        self.qemu.wait()

    def close(self):
        self.switch_off()
        os.close(self.ram)
        for port in self.ports:
            port.close()
