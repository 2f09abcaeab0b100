/* What crosses the link: types, limits and times. docs/wire-protocol.md has every layout. */
#pragma once

#include "proto/bytes.h"
#include "proto/keys.h"

enum {
	WIRE_VERSION = 1,
	DATAGRAM_BYTES = 1200,
	TAG_BYTES = 16,
	NONCE_BYTES = 16,
	POINT_BYTES = 32,
	SESSION_ID_BYTES = 8,
	/* The version, type, session and counter come before a message, and the tag after. */
	MESSAGE_BYTES = DATAGRAM_BYTES - (2 + SESSION_ID_BYTES + 8) - TAG_BYTES,
	KEYS_PER_MESSAGE = 8,
	AUDIENCES_MAX = 16,
};

enum {
	POLL_MS = 1000,
	POLL_RETRY_MS = 50,
	LEASE_MS = 3000,
	KNOCK_MS = 400,
	REKEY_MS = 120 * 1000,
	SESSION_LIFE_MS = 180 * 1000,
	/* How long a token keeps a session, or an offer, that the laptop does not use. */
	IDLE_MS = 10 * 1000,
	CODE_LIFE_MS = 10 * 60 * 1000,
};

#define NEVER_MS UINT64_MAX

enum datagram_type {
	DATAGRAM_KNOCK = 1,
	DATAGRAM_OFFER,
	DATAGRAM_NOTICE,
	DATAGRAM_PROOF,
	DATAGRAM_ACCEPT,
	DATAGRAM_DATA,
	DATAGRAM_PAIR_START = 16,
	DATAGRAM_PAIR_SHARE,
	DATAGRAM_PAIR_REQUEST,
	DATAGRAM_PAIR_WELCOME,
	DATAGRAM_PAIR_REFUSAL,
};

/* Inside DATAGRAM_DATA. An answer has the type and the number of its request. */
enum message_type {
	MESSAGE_POLL = 1,
	MESSAGE_FRESH,
	MESSAGE_UNSEAL,
	MESSAGE_CLOSE,
};

/* Why something was refused or ended. */
enum reason {
	REASON_NONE,
	REASON_LOCKED,
	REASON_UNBOUND,
	REASON_NO_AUDIENCE,
	REASON_WRONG_CODE,
	REASON_CANNOT_BIND,
};

struct datagram {
	size_t size;
	uint8_t bytes[DATAGRAM_BYTES];
};

/* The type that a datagram claims, or 0 if it is of another version. */
int wire_type(const struct datagram *datagram);

/* Both begin after the version and the type. The reader fails if those are not as expected. */
struct reader wire_read(const struct datagram *datagram, enum datagram_type type);
struct writer wire_write(struct datagram *datagram, enum datagram_type type);

/* Appends a box: plain, encrypted, with all that the writer holds as associated data. */
void wire_write_box(struct writer *writer, const struct writer *plain, const struct key *key,
		    uint64_t counter);

/*
 * Opens the box that fills the rest of a reader from wire_read(), into buffer. Returns a reader
 * of the plaintext, which has failed unless the datagram is authentic.
 */
struct reader wire_read_box(struct reader *reader, const struct datagram *datagram,
			    uint8_t buffer[DATAGRAM_BYTES], const struct key *key,
			    uint64_t counter);

/* The field that is kept for certificates: it is sent empty, and skipped when read. */
void wire_write_extension(struct writer *writer);
void wire_skip_extension(struct reader *reader);
