/*
 * How other programs talk to keyiod. A connection serves one thread at a time; shutdown() from
 * another thread ends a call that is waiting. Call secret_init() first.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/util.h"
#include "proto/keys.h"

enum {
	CLIENT_KEYS_MAX = 128,
};

/*
 * Returns a connection. With start, it starts keyiod if that is not running. It never waits for
 * a keyiod that is frozen.
 */
MUST_CHECK int client_connect(bool start);

/*
 * Both key calls wait for the token, for as long as it is present or being searched for (a call
 * starts a search). They fail with -ENOTCONN if no token answers, a lock holds, or keyiod is gone
 * or silent; -EACCES if those that answer lack the audience; and -ENXIO if the laptop is paired
 * with none. Plain keys cross the socket encrypted to a one-time key, since the kernel does not
 * wipe its buffers.
 *
 * client_fresh() makes a key for the id in each of sealed[], and fills in the rest. A NULL
 * audience means the owner of the token that was paired first, of those that are here.
 */
MUST_CHECK int client_fresh(int fd, const struct id *store, const struct id *audience,
			    struct sealed_key *sealed, struct key *keys, size_t count);

/* All seals have one audience. opened[i] is false for a seal that is not authentic. */
MUST_CHECK int client_unseal(int fd, const struct id *store, const struct sealed_key *sealed,
			     struct key *keys, bool *opened, size_t count);

enum presence {
	PRESENCE_HERE,
	PRESENCE_SEARCHING,    /* keyiod is looking; another event follows within 2 s */
	PRESENCE_AWAY,	       /* no token answers */
	PRESENCE_UNPAIRED,     /* the laptop knows no token */
	PRESENCE_WRONG_TOKEN,  /* those that answer lack the audience */
	PRESENCE_TOKEN_LOCKED, /* a token answers, and wants its PIN */
	PRESENCE_MANUAL_LOCK,
	PRESENCE_SLEEP, /* until the next event; answer with client_ready_to_sleep() */
};

struct presence_event {
	enum presence presence;
	uint64_t lease_end_ms; /* on clock_ms(), with PRESENCE_HERE */
};

/*
 * Turns the connection into a stream of events about the tokens that hold an audience (NULL:
 * any token): one at once, then one for each renewed lease and each change. It starts a search,
 * so the first is PRESENCE_SEARCHING if no such token is here.
 */
MUST_CHECK int client_watch(int fd, const struct id *audience);

/* Does not block: -EAGAIN if there is no event yet, -ENOTCONN if keyiod is gone. */
MUST_CHECK int client_next_event(int fd, struct presence_event *event);
void client_ready_to_sleep(int fd);

/* A manual lock lasts, across restarts of keyiod, until it is lifted. */
MUST_CHECK int client_set_manual_lock(int fd, bool locked);

/* Tells keyiod that the laptop's pairings have changed. */
MUST_CHECK int client_reload(int fd);

/*
 * Returns JSON to free(), or NULL if keyiod does not answer within half a second:
 * {"manual_lock": bool, "tokens": [{"name", "address", "state", "round_trip_ms"}]}
 * A state is "here", "searching", "away", "locked" (it wants its PIN), or "paused" (by a manual
 * lock or sleep). round_trip_ms is null unless the token is here.
 */
char *client_status(int fd);

/* Logs what an error from a call above means and what to do next. Returns the exit code. */
int client_explain(int err);
