/* Keys for a program that can wait for them: the commands of zia, and a mount that is starting. */
#pragma once

#include "ziafs/store/keyfile.h"

enum {
	DIRECT_ARENA_BYTES = 1536 << 10,
};

/*
 * Sets up the ciphers and the key table. Call after secret_init(). This and direct_open() have, on
 * failure, logged the cause and the next step.
 */
MUST_CHECK int direct_init(void);

/* Does that too, then opens a store, and if asked claims it. */
MUST_CHECK int direct_open(struct store *store, const char *path, bool claim);

/* As line_ask(). It starts keyiod if need be. */
MUST_CHECK int direct_fetch(const struct store *store, struct batch *batch, bool fresh);

/* Gets the store key, and checks the settings with it. */
MUST_CHECK int direct_unlock(const struct store *store);

/* Wipes every key. */
void direct_end(void);

/* Logs what an error from those two means and what to do next. Returns the exit code. */
int direct_explain(int err);
