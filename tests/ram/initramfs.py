"""The guest's root file system: busybox, the kernel's modules, our programs and the test's."""

import re
import shutil
import subprocess
from pathlib import Path

from rig import BIN, REPO

KERNEL = REPO / ".tools/kernel"
GUEST = Path(__file__).with_name("guest")
MODULES = "virtio_pci virtio_console virtio_blk virtio_net crc32c_generic ext4 fuse"
DIRECTORIES = "bin dev etc home modules proc root run/dbus sys usr/local/bin var"
UNPACK = {".ko": "cat", ".xz": "xzcat", ".zst": "zstdcat"}


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def kernel_image():
    (image,) = KERNEL.glob("boot/vmlinuz-*")
    return image


def add_modules(directory):
    """Their names sort in the order to load them."""
    version = kernel_image().name.removeprefix("vmlinuz-")
    options = ["--all", "--show-depends", "--config=/dev/null", "-d", KERNEL, "-S", version]
    listing = output("modprobe", *options, *MODULES.split(), text=True)
    for number, path in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", listing, re.M))):
        (directory / f"{number:02}.ko").write_bytes(output(UNPACK[Path(path).suffix], path))


def add_program(root, program):
    shutil.copy(program, root / "usr/local/bin")
    for library in re.findall(r"(/\S+) \(0x", output("ldd", program, text=True)):
        copy = root / library.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)


def compile_program(name, directory, *libraries):
    flags = ["-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror"]
    output("cc", *flags, "-o", directory / name, GUEST / f"{name}.c", *libraries)
    return directory / name


def build(directory):
    """Leaves `initramfs` in the directory, and the test's programs beside it."""
    root = directory / "root"
    for name in DIRECTORIES.split():
        (root / name).mkdir(parents=True)
    add_modules(root / "modules")
    for program in (
        *(BIN / name for name in ("zia", "keyiod", "mount.ziafs")),
        *map(shutil.which, ("fusermount3", "dbus-daemon")),
        compile_program("calls", directory),
        compile_program("census", directory),
        compile_program("logind", directory, "-lsystemd"),
    ):
        add_program(root, program)
    shutil.copy(shutil.which("busybox"), root / "bin")
    shutil.copy(GUEST / "init", root)
    shutil.copy(GUEST / "bus.conf", root / "etc")
    (root / "etc/passwd").write_text("root::0:0::/root:/bin/sh\nuser::1000:1000::/home:/bin/sh\n")
    (root / "etc/group").write_text("root::0:\nuser::1000:\n")
    (root / "etc/mtab").symlink_to("/proc/mounts")
    (root / "var/run").symlink_to("/run")
    output("chmod", "-R", "a+rX", root)
    (root / "usr/local/bin/fusermount3").chmod(0o4755)
    names = output("find", ".", cwd=root)
    archive = output("cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", cwd=root, input=names)
    (directory / "initramfs").write_bytes(archive)
