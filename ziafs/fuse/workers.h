/*
 * The threads that read requests. One reads and serves at a time, which is fastest for a single
 * caller; another takes over as soon as that one is slow.
 */
#pragma once

#include <stdbool.h>

#include "base/util.h"

enum {
	WORKERS_MAX = 6,
};

/* on_end() runs once the file system has been unmounted. */
MUST_CHECK int workers_start(int fuse_fd, void (*on_end)(void));

/* Has idle workers wipe what they handled. Returns whether all have. */
bool workers_wipe(void);
