/* Threads that nobody joins. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/util.h"

/* Starts a detached thread, with signals blocked and the top of its stack locked in memory. */
MUST_CHECK int thread_start(void *(*run)(void *arg), void *arg, const char *name);

/* Waits for a condition. Returns false once clock_ms() has reached the deadline (UINT64_MAX:
 * never). */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ms);
