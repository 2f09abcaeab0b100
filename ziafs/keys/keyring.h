/* Fetches from the token, a batch at a time, the keys that the key table is missing. */
#pragma once

#include "ziafs/store/store.h"

/* on_arrival() runs whenever a key has come or was refused. */
MUST_CHECK int keyring_start(const struct store *store, void (*on_arrival)(void));

/* The token is here: fetch on demand, and behind that what was in use before it left. */
void keyring_resume(void);

/* Stops fetching and wipes every key. It waits for no I/O. */
void keyring_wipe(void);
