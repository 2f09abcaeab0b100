/* Decides which requests are served, and keeps the others waiting, encrypted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/util.h"

enum gate_position {
	GATE_OPEN,
	GATE_DRAINING, /* only what securing needs is served */
	GATE_SHUT,
	GATE_SLEEP, /* nothing may wait, or the machine could not be frozen */
};

/* What happens to a call while the gate is not open. */
enum gate_policy {
	GATE_POLICY_WAIT,
	GATE_POLICY_NONBLOCK,
	GATE_POLICY_FAIL,
};

MUST_CHECK int gate_start(enum gate_policy policy);
void gate_move(enum gate_position next);
bool gate_is_open(void);

/* The gate lets nothing through after this time, whether or not it has been moved. */
void gate_set_lease(uint64_t end_ms);

/* Serves, holds or refuses the request on this thread's desk. */
void gate_admit(void);

/* Has the waiting requests considered again. */
void gate_retry(void);

size_t gate_count_waiting(void);

/* Whether every request that was let through has been answered, and the waiting ones are at rest.
 */
bool gate_is_quiet(void);
