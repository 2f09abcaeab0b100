/* Encrypted messages that cannot be replayed, under the keys from one handshake. */
#pragma once

#include "proto/wire.h"

enum {
	REPLAY_WINDOW = 1024,
};

/* All zeros is no session. */
struct session {
	bool open;
	uint8_t id[SESSION_ID_BYTES];
	struct key send_key, receive_key;
	uint64_t sent;	   /* the next counter to use */
	uint64_t received; /* one more than the highest counter accepted */
	uint8_t seen[REPLAY_WINDOW / 8];
};

/* A message that was received. It may hold keys: wipe it after use. */
struct message {
	uint8_t type;
	uint64_t number;
	struct reader body;
	uint8_t buffer[DATAGRAM_BYTES];
};

void session_start(struct session *session, const struct key *handshake_secret, bool on_laptop);
void session_end(struct session *session);

/* Begins a message in buffer. The caller appends its body. */
struct writer session_message(uint8_t buffer[MESSAGE_BYTES], enum message_type type,
			      uint64_t number);
void session_encrypt(struct session *session, const struct writer *message, struct datagram *out);

/* Returns -EBADMSG, with the session unchanged, unless the datagram is authentic and new. */
MUST_CHECK int session_decrypt(struct session *session, const struct datagram *in,
			       struct message *message);

/* Writes the session's last message, and ends it. */
void session_close(struct session *session, enum reason reason, struct datagram *out);
