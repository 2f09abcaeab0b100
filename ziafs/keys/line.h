/* A background thread's connection to keyiod, which a departure can cut at any moment. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "ziafs/store/keyfile.h"

struct line {
	pthread_mutex_t lock; /* also guards the state of the line's owner */
	pthread_cond_t changed;
	bool is_up;
	unsigned cuts;
	int fd;
	bool in_call;
	struct key *keys; /* secret memory for one batch */
};

MUST_CHECK int line_init(struct line *line);

/* The rest are called with the lock held. */
void line_raise(struct line *line);

/* Ends a call in progress, and returns once that has wiped what it received. */
void line_cut(struct line *line);

/*
 * Asks the token to fill a new batch, or else to unseal one, and puts the keys in the key table.
 * Drops the lock meanwhile. A store with no key yet gets the audience of the token's owner.
 */
MUST_CHECK int line_ask(struct line *line, const struct store *store, struct batch *batch,
			bool fresh);

/* The same, but it connects first, and pauses after a failure so that callers can try again. */
MUST_CHECK int line_call(struct line *line, const struct store *store, struct batch *batch,
			 bool fresh);
