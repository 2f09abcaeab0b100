/*
 * unlocked -> securing -> locked -> restoring -> unlocked. One thread runs this, and it never
 * waits for the lower file system or for a page lock. See docs/locking.md.
 */
#pragma once

#include "keyiod/client.h"

enum state {
	STATE_LOCKED,
	STATE_RESTORING,
	STATE_UNLOCKED,
	STATE_SECURING,
};

struct state_report {
	enum state state;
	const char *reason;
	uint64_t departures, securing_ms, restoring_ms;
};

/* Blocks the signals that end the mount. */
MUST_CHECK int state_init(void);

/* Has the machine look at the keys and the cache again. For any thread. */
void state_poke(void);
void state_note_unmounted(void);

/*
 * Runs until the file system is unmounted (true), or secured after a signal (false). watch_fd comes
 * from client_watch(), and first is what it said last. on_settled() runs when the first state is
 * reached.
 */
bool state_run(int watch_fd, const struct presence_event *first, void (*on_settled)(void));

struct state_report state_report(void);
const char *state_name(enum state state);
