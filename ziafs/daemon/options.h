/* The command line of mount.ziafs. */
#pragma once

#include <fuse_opt.h>
#include <limits.h>

#include "ziafs/fuse/gate.h"

struct options {
	char store[PATH_MAX], mountpoint[PATH_MAX]; /* as given */
	bool foreground, sweep;
	enum gate_policy policy;
	uint64_t cache_bytes;
	struct fuse_args for_fuse;
};

/* Returns -1 to go on, or else the exit code, having said why. */
int options_parse(struct options *options, int argc, char **argv);
