/*
 * Hears from logind that the machine is about to sleep, and holds the sleep back until the mounts
 * are secured. With no logind, or no system bus, it only goes on looking for them.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

/* Begin with all zeros but for an inhibitor of -1. Times are on a clock that stops in sleep. */
struct logind {
	struct sd_bus *bus;
	char owner[64]; /* logind's unique name: anyone can send a signal that claims to be its */
	int inhibitor;
	bool sleeping;
	uint64_t connect_ms, release_ms, ask_ms;
};

/* Handles what has come on the bus. Returns whether the machine is going to sleep, or asleep. */
bool logind_process(struct logind *logind);

/* Lets a sleep go ahead, if all are ready or they have had their time. */
void logind_let_sleep(struct logind *logind, bool all_ready);

/* Says what to poll for, and returns the longest time to wait, in milliseconds. */
int logind_prepare_poll(const struct logind *logind, struct pollfd *fd);

void logind_close(struct logind *logind);
