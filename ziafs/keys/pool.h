/* Fresh directory keys, fetched ahead so that mkdir does not wait for the radio. */
#pragma once

#include "ziafs/store/store.h"

/* on_arrival() runs whenever pool_take() may have a new answer. */
MUST_CHECK int pool_init(const struct store *store, void (*on_arrival)(void));
void pool_resume(void);

/* Stops fetching and empties the pool. Call it before the key table is wiped. */
void pool_drain(void);

/* Gives a key that is in the key table and durable in the store, or -ENOKEY: ask again later. */
MUST_CHECK int pool_take(struct sealed_key *key);
