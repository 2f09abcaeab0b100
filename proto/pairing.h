/*
 * Pairing by one-time code: START, SHARE, REQUEST, then WELCOME or REFUSAL. The laptop shows
 * first that it knows the code, so the token sees, and counts, every guess.
 */
#pragma once

#include "proto/cpace.h"
#include "proto/peer.h"
#include "proto/typed.h"

enum {
	CODE_DIGITS = 8,
	CODE_TEXT_BYTES = TYPED_BYTES(CODE_DIGITS),
	CODE_TRIES = 3,
};

struct code {
	char digits[CODE_DIGITS + 1];
};

MUST_CHECK int pairing_parse_code(struct code *code, const char *text, size_t size);

/* One run of the exchange, on either side. */
struct pairing {
	uint8_t session[NONCE_BYTES];
	uint8_t scalar[CPACE_SCALAR_BYTES];
	uint8_t laptop_share[POINT_BYTES], token_share[POINT_BYTES];
	struct key key;
};

/* The laptop's three steps. The last two return -EBADMSG for a datagram to be ignored. */
MUST_CHECK int pairing_start(struct pairing *pairing, const struct code *code,
			     struct datagram *out);
MUST_CHECK int pairing_request(struct pairing *pairing, const struct datagram *in,
			       const struct identity *self, const char *name, struct datagram *out);

/*
 * Gives the token, and the name that it knows this laptop by. Returns -EKEYREJECTED for a wrong
 * code, and -ENOSPC if the token could not record the laptop.
 */
MUST_CHECK int pairing_finish(const struct pairing *pairing, const struct datagram *in,
			      struct peer *token, char own_name[PEER_NAME_MAX + 1]);

/* The token's side of one code. All zeros is a window that was never opened. */
struct pairing_window {
	uint64_t closes_ms;
	struct code code;
	struct key seed; /* of the token's scalars, so that a START leaves no state */
	size_t verdict_count;
	/* Kept so that a repeated REQUEST gets the same answer, and is not another guess. */
	struct verdict {
		uint8_t session[NONCE_BYTES];
		uint64_t forget_ms;
		struct datagram answer;
	} verdicts[CODE_TRIES];
};

void pairing_open(struct pairing_window *window, char text[CODE_TEXT_BYTES], uint64_t now_ms);
bool pairing_is_open(const struct pairing_window *window, uint64_t now_ms);

/* What the token must do with a laptop that knew the code. It may change the laptop's name. */
struct pairing_host {
	const struct identity *identity;
	const char *name;
	int (*bind)(void *context, struct peer *laptop);
	void *context;
};

/*
 * Answers a START or a REQUEST; out stays empty when the answer is silence. Returns
 * -EKEYREJECTED when a wrong guess has used up a try.
 */
int pairing_serve(struct pairing_window *window, const struct pairing_host *host,
		  const struct datagram *in, struct datagram *out, uint64_t now_ms);
