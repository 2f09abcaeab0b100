"""A small ext4 file system in an image."""


class Disk:
    def __init__(self, laptop, name, contents=None):
        self.laptop, self.path = laptop, laptop.directory(name)
        self.image, self.store = laptop.home / f"{name}.img", self.path / "store"
        if contents:
            self.image.write_bytes(contents)
        else:
            laptop.run("mkfs.ext4", "-q", "-b", "4096", "-m", "0", self.image, "16M")
        laptop.run("mount", "-o", "loop", self.image, self.path)

    def after_a_power_cut(self, name):
        """A copy of what has reached the disk, without what is only in the cache above it."""
        contents = self.image.read_bytes()
        # The kernel may be writing back; two equal readings are those of one moment.
        while contents != (again := self.image.read_bytes()):
            contents = again
        return Disk(self.laptop, name, contents)

    def discard(self):
        self.laptop.run("umount", "--lazy", self.path)
        self.image.unlink()
