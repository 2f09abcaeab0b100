/*
 * CPace (draft-irtf-cfrg-cpace) over ristretto255 with SHA-512, in its initiator-responder form:
 * a key from a short password, at the price of one exchange for each guess.
 */
#pragma once

#include "proto/wire.h"

enum {
	CPACE_SCALAR_BYTES = 32,
	CPACE_KEY_BYTES = 64,
};

/* What both sides agree on beforehand. Each string is under 100 bytes. */
struct cpace {
	const char *password, *channel, *initiator_data, *responder_data;
	uint8_t session[NONCE_BYTES];
};

MUST_CHECK int cpace_share(uint8_t share[POINT_BYTES], const struct cpace *cpace,
			   const uint8_t scalar[CPACE_SCALAR_BYTES]);

/* Returns -EBADMSG if the other side's share is not a point, or is the neutral one. */
MUST_CHECK int cpace_key(uint8_t key[CPACE_KEY_BYTES], const struct cpace *cpace, bool initiator,
			 const uint8_t scalar[CPACE_SCALAR_BYTES],
			 const uint8_t own_share[POINT_BYTES],
			 const uint8_t other_share[POINT_BYTES]);
