"""The marker text. Each way that plaintext can reach RAM has its own, so a find names its cause."""

import enum
import re

PATTERN = re.compile(rb"~ZIA~([0-9a-f]{2})~")

CONTENTS = """
    read read_small read_ahead read_open mapped mapped_private mapped_closed
    written written_small written_open tail patched dirty dirty_closed synced
    deleted deleted_small replaced unlinked_open unlinked_closed
    truncated_open truncated_closed truncated_on_open punched
"""
METADATA = "name_listed name_created name_missing link_read link_created xattr_read xattr_set"
WAITING = "waiting_write waiting_name"

# The filler is no secret: programs that are killed while writing it leave it about.
# The ballast never passes through the mount.
Case = enum.IntEnum("Case", f"{CONTENTS} {METADATA} {WAITING} filler ballast")
CONTENTS, METADATA, WAITING = (
    [Case[name] for name in group.split()] for group in (CONTENTS, METADATA, WAITING)
)


def name(case, number=0):
    """A name that guest/calls.c turns into a marker. The command itself does not match."""
    return f"%{case:02x}~{number:08x}"
