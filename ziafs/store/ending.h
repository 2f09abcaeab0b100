/* Where a stored file ends, also after a crash. See "Torn ends" in docs/disk-format.md. */
#pragma once

#include "ziafs/store/block.h"

enum ending_state {
	ENDING_SOUND,
	ENDING_TORN,	/* a crash left it so; size is right, and the stored end may not be */
	ENDING_DAMAGED, /* size is only what the stored size suggests */
};

struct ending {
	struct file_key key;
	uint64_t size;
	bool has_holes;
	enum ending_state state;
};

/* Reads a file's header and its end. Fails if the key cannot be had, or for lack of a header. */
MUST_CHECK int ending_find(struct ending *ending, int fd, uint64_t stored_size);
