/* Small things that every program uses. Functions return zero or a negative errno. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Exit codes, the same for every program. */
enum {
	EXIT_USAGE = 2,
	EXIT_TOKEN_ABSENT = 3,
};

/* The result of a system call, with -1 turned into a negative errno. */
static inline int or_errno(int result)
{
	return result < 0 ? -errno : result;
}

/* Wraps a small allocation that the program cannot go on without. */
static inline void *must(void *allocated)
{
	if (!allocated)
		abort();
	return allocated;
}

/* Time since boot. It counts suspend, so no lease outlives a sleep. */
static inline uint64_t clock_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static inline uint64_t clock_ms(void)
{
	return clock_us() / 1000;
}
