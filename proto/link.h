/*
 * The laptop's end of the link to one token: when to knock, prove and poll, and how long the
 * lease runs. The caller supplies the time and carries the datagrams.
 */
#pragma once

#include "proto/handshake.h"

enum {
	/* As many as are sent in the length of a lease, so that every useful answer counts. */
	LINK_KNOCKS = 8,
	LINK_POLLS = 64,
};

enum link_state {
	LINK_AWAY,
	LINK_SEARCHING,
	LINK_TOKEN_LOCKED,
	LINK_HERE,
};

/* The latest knocks or polls, each of which may be answered once. */
struct challenge {
	uint8_t bytes[NONCE_BYTES];
	uint64_t sent_ms;
	bool open;
};

/* Holds session keys: keep it in the secret arena. */
struct link {
	const struct identity *self;
	struct peer token;
	uint64_t search_end_ms, locked_until_ms;

	struct challenge knocks[LINK_KNOCKS];
	size_t knock_count;
	uint64_t next_knock_ms;

	struct {
		bool active;
		struct handshake handshake;
		struct datagram datagram;
		uint64_t first_sent_ms, next_ms, give_up_ms;
	} proof;

	struct session session;
	struct audiences audiences;
	uint64_t session_start_ms;

	struct challenge polls[LINK_POLLS];
	size_t poll_count;
	uint64_t answered_ms;	/* when the latest challenge to be answered was sent */
	uint64_t unanswered_ms; /* when the first poll since then was sent, or NEVER_MS */
	uint64_t next_poll_ms;
	uint64_t round_trip_ms;
};

void link_init(struct link *link, const struct identity *self, const struct peer *token);

/* Someone wants the token now. Without a session, the state is LINK_SEARCHING for under 2 s. */
void link_search(struct link *link, uint64_t now_ms);

/* A request went unanswered: polls at once, which soon tells whether the session is lost. */
void link_doubt(struct link *link, uint64_t now_ms);

/* Wipes every key but the long-term ones. Returns whether out holds a farewell to send. */
bool link_close(struct link *link, struct datagram *out);

/* Wipes what has expired, and returns whether out holds a datagram. Call until it does not. */
bool link_tick(struct link *link, uint64_t now_ms, struct datagram *out);

/* When link_tick() next has work to do, or the state changes by itself. */
uint64_t link_deadline_ms(const struct link *link, uint64_t now_ms);

/* Returns whether the datagram held an answer for the caller, which is then in message. */
bool link_receive(struct link *link, const struct datagram *in, uint64_t now_ms,
		  struct message *message);

enum link_state link_state(const struct link *link, uint64_t now_ms);
uint64_t link_lease_end_ms(const struct link *link);
bool link_holds(const struct link *link, const struct id *audience);
