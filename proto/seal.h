/* Key-encrypting keys, and the seals that they put on directory keys. */
#pragma once

#include "base/util.h"
#include "proto/keys.h"

enum {
	GENERATION_FIRST = 0,
	GENERATION_LAST = 1023,
};

/* A key-encrypting key. It gives every older generation of itself, and no newer one. */
struct kek {
	struct id audience;
	uint32_t generation;
	struct key key;
};

/* The owner's key of that generation, from the secret in the recovery key. */
void seal_derive_kek(struct kek *kek, const struct key *recovery_secret, uint32_t generation);

/* Seals a key under the id that is already in sealed, and fills in the rest. */
void seal_make(struct sealed_key *sealed, const struct key *key, const struct id *store,
	       const struct kek *kek);

/* Returns -ENOKEY for another audience or a newer generation, and -EBADMSG for a forgery. */
MUST_CHECK int seal_open(struct key *key, const struct sealed_key *sealed, const struct id *store,
			 const struct kek *kek);
