/*
 * Station-to-Station in its SIGMA form: KNOCK, OFFER, PROOF, ACCEPT. The token sends the first
 * ephemeral key, so a laptop that is waiting for its token holds no ephemeral secret at all.
 *
 * Whatever reads a datagram returns -EBADMSG if it is to be ignored.
 */
#pragma once

#include "proto/peer.h"
#include "proto/session.h"

/* The key-encrypting keys that a token holds. The first is its owner's. */
struct audiences {
	size_t count;
	struct audience {
		struct id id;
		uint32_t generation;
	} held[AUDIENCES_MAX];
};

/* The token's ephemeral key. It serves one handshake. */
struct offer {
	uint8_t public_key[POINT_BYTES];
	uint8_t secret_key[crypto_scalarmult_SCALARBYTES];
};

/* An OFFER, or a NOTICE that gives the reason why there is none. */
struct knock_answer {
	uint8_t nonce[NONCE_BYTES];
	enum reason reason;
	uint8_t public_key[POINT_BYTES];
};

/* What the two sides share once the ephemeral keys have crossed. */
struct handshake {
	uint8_t token_key[POINT_BYTES], laptop_key[POINT_BYTES];
	struct key secret;
};

/* The laptop's steps. */
void handshake_knock(const struct peer *token, const uint8_t nonce[NONCE_BYTES],
		     struct datagram *out);
MUST_CHECK int handshake_read_answer(const struct peer *token, const struct datagram *in,
				     struct knock_answer *answer);
MUST_CHECK int handshake_prove(struct handshake *handshake, const struct identity *self,
			       const struct peer *token, const struct knock_answer *answer,
			       struct datagram *out);
MUST_CHECK int handshake_finish(const struct handshake *handshake, const struct peer *token,
				const struct datagram *in, struct session *session,
				struct audiences *audiences);

/* The token's steps. */
MUST_CHECK int handshake_read_knock(const struct peer *laptop, const struct datagram *in,
				    uint8_t nonce[NONCE_BYTES]);
void handshake_make_offer(struct offer *offer);
void handshake_answer(const struct peer *laptop, const struct knock_answer *answer,
		      struct datagram *out);
MUST_CHECK int handshake_read_proof(struct handshake *handshake, const struct offer *offer,
				    const struct peer *laptop, const struct datagram *in);
void handshake_accept(const struct handshake *handshake, const struct identity *self,
		      const struct audiences *audiences, struct session *session,
		      struct datagram *out);
