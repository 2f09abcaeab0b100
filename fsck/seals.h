/* Every seal of the store that the token opens, from the batches or else from keyfiles. */
#pragma once

#include "ziafs/store/keyfile.h"

/*
 * In this order: load the batches, offer each keyfile, and settle. The key table then has every
 * key that can be had. Loading and settling fail as direct_fetch() does.
 */
MUST_CHECK int seals_load(const struct store *store);
void seals_offer(int dir_fd, const struct id *id);
MUST_CHECK int seals_settle(void);

/* Whether any key but the store key opened. */
bool seals_any(void);

/* Reports the batches that are lost or damaged, and rebuilds them. */
void seals_check_batches(void);

/* Gives -ENOKEY unless the key opened. */
MUST_CHECK int seals_get(const struct id *id, struct sealed_key *sealed);

bool seals_has_keyfile(const struct id *id);

/* Finds a key that fits, among those that some keyfile names or among the others. */
bool seals_search(struct id *found, bool with_keyfile,
		  bool (*fits)(const struct id *, const void *), const void *arg);

/* Makes a new key, in a batch of its own. */
MUST_CHECK int seals_make(struct sealed_key *sealed);
