/*
 * One call for keys, cut into parts of one datagram each. All are sent at once, and those that
 * go unanswered are sent again. The caller supplies the time and carries the messages.
 */
#pragma once

#include "keyiod/local.h"
#include "proto/session.h"

enum {
	FETCH_PARTS_MAX = CLIENT_KEYS_MAX / KEYS_PER_MESSAGE,
};

/* Holds directory keys: keep it in the secret arena. */
struct fetch {
	struct local_request *request; /* which has an audience; fresh seals are written to it */
	uint64_t first_number;
	uint32_t missing; /* a bit for each part */
	int err;
	unsigned rounds;
	uint64_t resend_ms;
	uint8_t opened[CLIENT_KEYS_MAX];
	struct key keys[CLIENT_KEYS_MAX];
};

void fetch_init(struct fetch *fetch, struct local_request *request);

/* Returns whether the part is still missing, and if so writes the request for it in buffer. */
bool fetch_write_part(const struct fetch *fetch, unsigned part, uint8_t buffer[MESSAGE_BYTES],
		      struct writer *message);

/* Notes that every missing part was just sent, and sets resend_ms. */
void fetch_sent(struct fetch *fetch, uint64_t round_trip_ms, uint64_t now_ms);

/* Ignores any message that does not answer a missing part. */
void fetch_receive(struct fetch *fetch, const struct message *message);

/* Appends the body of the reply to the local request, once no part is missing. */
MUST_CHECK int fetch_write_reply(const struct fetch *fetch, struct writer *reply);
