/* When the guardian sweeps free memory, each time in a child that it can end at once. */
#pragma once

#include <stdatomic.h>

#include "proto/keys.h"

enum sweep_state {
	SWEEP_IDLE,
	SWEEP_RUNNING,
	SWEEP_DONE,
	SWEEP_OFF,
	SWEEP_UNNEEDED,
};

struct sweep_report {
	_Atomic enum sweep_state state;
	_Atomic uint64_t bytes;
};

bool sweeper_is_allowed(const struct sweep_report *sweep);

/* The report is in shared memory. */
void sweeper_init(struct sweep_report *shared, const struct id *store_id);

/* After a lock, and on a return. */
void sweeper_start(void);
void sweeper_call_off(void);

/* After the server has gone, with that much plaintext cached. It waits for the sweep. */
void sweeper_finish(bool was_used, uint64_t freed_bytes);
