/*
 * A second process, which does what must not hold up the server or cannot be done by it: it runs
 * hooks, sweeps free memory, and cleans up after the server has exited or was killed.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "ziafs/daemon/options.h"
#include "ziafs/daemon/sweeper.h"

/* In memory that both processes share. */
struct guardian_board {
	pid_t pid;
	struct sweep_report sweep;
	/* What the server leaves behind: whether it was ever unlocked, and ended in order. */
	_Atomic bool was_used, has_ended;
	_Atomic uint64_t plain_bytes, unsettled_epoch;
};

extern struct guardian_board *guardian;

/* Call once mounted, before any thread is started. */
MUST_CHECK int guardian_start(const struct options *options, int fuse_fd);

/* None of these waits. */
void guardian_run_hooks(const char *event, const char *reason);
void guardian_sweep(bool wanted);
