#include "proto/link.h"

#include <sys/param.h>

enum {
	SEARCH_MS = 1000,
	/* A search that has had an offer lasts this much longer, for the second round trip. */
	SEARCH_EXTRA_MS = 900,
	NOTICE_LIFE_MS = 2000,
	PROOF_RETRY_MS = 100,
	PROOF_PATIENCE_MS = 300,
	/* However slow the link, retries start this soon: waiting would use up the lease. */
	OVERDUE_MAX_MS = 150,
	/* Polls unanswered for this long may mean that the token has restarted. */
	SUSPICION_MS = 250,
};

void link_init(struct link *link, const struct identity *self, const struct peer *token)
{
	memset(link, 0, sizeof(*link));
	link->self = self;
	link->token = *token;
}

uint64_t link_lease_end_ms(const struct link *link)
{
	return link->answered_ms + LEASE_MS;
}

static uint64_t session_end_ms(const struct link *link)
{
	return MIN(link_lease_end_ms(link), link->session_start_ms + SESSION_LIFE_MS);
}

static uint64_t search_end_ms(const struct link *link)
{
	return link->search_end_ms + (link->proof.active ? SEARCH_EXTRA_MS : 0);
}

enum link_state link_state(const struct link *link, uint64_t now_ms)
{
	if (link->session.open && now_ms < session_end_ms(link))
		return LINK_HERE;
	if (now_ms < search_end_ms(link))
		return LINK_SEARCHING;
	return now_ms < link->locked_until_ms ? LINK_TOKEN_LOCKED : LINK_AWAY;
}

bool link_holds(const struct link *link, const struct id *audience)
{
	for (size_t i = 0; i < link->audiences.count; i++)
		if (id_equal(&link->audiences.held[i].id, audience))
			return true;
	return false;
}

static void end_handshake(struct link *link)
{
	sodium_memzero(&link->proof, sizeof(link->proof));
	memset(link->knocks, 0, sizeof(link->knocks));
}

static void disconnect(struct link *link, enum reason reason, uint64_t now_ms)
{
	end_handshake(link);
	session_end(&link->session);
	link->search_end_ms = 0;
	link->locked_until_ms = reason == REASON_LOCKED ? now_ms + NOTICE_LIFE_MS : 0;
}

bool link_close(struct link *link, struct datagram *out)
{
	bool was_open = link->session.open;

	if (was_open)
		session_close(&link->session, REASON_NONE, out);
	disconnect(link, REASON_NONE, 0);
	return was_open;
}

static void expire(struct link *link, uint64_t now_ms)
{
	if (link->session.open && now_ms >= session_end_ms(link))
		disconnect(link, REASON_NONE, now_ms);
	if (link->proof.active && now_ms >= link->proof.give_up_ms)
		end_handshake(link);
}

void link_search(struct link *link, uint64_t now_ms)
{
	enum link_state state = link_state(link, now_ms);

	if (state == LINK_HERE || state == LINK_SEARCHING)
		return;
	expire(link, now_ms);
	link->search_end_ms = now_ms + SEARCH_MS;
	link->next_knock_ms = now_ms;
}

void link_doubt(struct link *link, uint64_t now_ms)
{
	if (link->unanswered_ms == NEVER_MS)
		link->next_poll_ms = now_ms;
}

static const uint8_t *issue(struct challenge *challenge, uint64_t now_ms)
{
	randombytes_buf(challenge->bytes, sizeof(challenge->bytes));
	challenge->sent_ms = now_ms;
	challenge->open = true;
	return challenge->bytes;
}

/* Finds the open challenge that starts with those bytes, and closes it. */
static const struct challenge *redeem(struct challenge *challenges, size_t count, const void *bytes,
				      size_t size)
{
	for (size_t i = 0; i < count; i++) {
		if (challenges[i].open && memcmp(challenges[i].bytes, bytes, size) == 0) {
			challenges[i].open = false;
			return &challenges[i];
		}
	}
	return NULL;
}

static uint64_t knock_due_ms(const struct link *link)
{
	uint64_t wanted_ms = link->session_start_ms + REKEY_MS;

	if (link->proof.active)
		return NEVER_MS;
	if (!link->session.open)
		return link->next_knock_ms;
	if (link->unanswered_ms != NEVER_MS)
		wanted_ms = MIN(wanted_ms,
				link->unanswered_ms + SUSPICION_MS + 2 * link->round_trip_ms);
	return MAX(wanted_ms, link->next_knock_ms);
}

static void write_knock(struct link *link, uint64_t now_ms, struct datagram *out)
{
	struct challenge *knock = &link->knocks[link->knock_count++ % LINK_KNOCKS];

	handshake_knock(&link->token, issue(knock, now_ms), out);
	link->next_knock_ms = now_ms + KNOCK_MS;
}

static void write_poll(struct link *link, uint64_t now_ms, struct datagram *out)
{
	struct challenge *poll = &link->polls[link->poll_count++ % LINK_POLLS];
	uint8_t buffer[MESSAGE_BYTES];
	struct writer message;
	uint64_t number;

	memcpy(&number, issue(poll, now_ms), sizeof(number));
	message = session_message(buffer, MESSAGE_POLL, number);
	session_encrypt(&link->session, &message, out);
	link->next_poll_ms = now_ms + POLL_RETRY_MS;
	if (link->unanswered_ms == NEVER_MS) {
		link->unanswered_ms = now_ms;
		link->next_poll_ms += MIN(link->round_trip_ms, OVERDUE_MAX_MS - POLL_RETRY_MS);
	}
}

bool link_tick(struct link *link, uint64_t now_ms, struct datagram *out)
{
	expire(link, now_ms);
	if (link->session.open && now_ms >= link->next_poll_ms) {
		write_poll(link, now_ms, out);
	} else if (link->proof.active && now_ms >= link->proof.next_ms) {
		*out = link->proof.datagram;
		link->proof.next_ms = now_ms + PROOF_RETRY_MS;
	} else if (now_ms >= knock_due_ms(link)) {
		write_knock(link, now_ms, out);
	} else {
		return false;
	}
	return true;
}

uint64_t link_deadline_ms(const struct link *link, uint64_t now_ms)
{
	uint64_t deadline_ms = knock_due_ms(link);

	if (link->session.open)
		deadline_ms = MIN(deadline_ms, MIN(link->next_poll_ms, session_end_ms(link)));
	if (link->proof.active)
		deadline_ms = MIN(deadline_ms, MIN(link->proof.next_ms, link->proof.give_up_ms));
	if (now_ms < search_end_ms(link))
		deadline_ms = MIN(deadline_ms, search_end_ms(link));
	if (now_ms < link->locked_until_ms)
		deadline_ms = MIN(deadline_ms, link->locked_until_ms);
	return deadline_ms;
}

/* The token was there at some moment after sent_ms. It may have left since. */
static void renew_lease(struct link *link, uint64_t sent_ms)
{
	link->answered_ms = MAX(link->answered_ms, sent_ms);
	link->unanswered_ms = NEVER_MS;
	link->next_poll_ms = link->answered_ms + POLL_MS;
}

static void receive_knock_answer(struct link *link, const struct datagram *in, uint64_t now_ms)
{
	const struct challenge *knock;
	struct knock_answer answer;

	if (link->proof.active || handshake_read_answer(&link->token, in, &answer))
		return;
	knock = redeem(link->knocks, LINK_KNOCKS, answer.nonce, NONCE_BYTES);
	if (!knock)
		return;
	if (answer.reason) {
		disconnect(link, answer.reason, now_ms);
	} else if (!handshake_prove(&link->proof.handshake, link->self, &link->token, &answer,
				    &link->proof.datagram)) {
		uint64_t patience_ms = PROOF_PATIENCE_MS + 2 * (now_ms - knock->sent_ms);

		link->proof.active = true;
		link->proof.first_sent_ms = link->proof.next_ms = now_ms;
		link->proof.give_up_ms = now_ms + MIN(patience_ms, LEASE_MS);
	}
}

static void receive_accept(struct link *link, const struct datagram *in, uint64_t now_ms)
{
	if (!link->proof.active || handshake_finish(&link->proof.handshake, &link->token, in,
						    &link->session, &link->audiences))
		return;
	link->session_start_ms = link->proof.first_sent_ms;
	link->round_trip_ms = now_ms - link->proof.first_sent_ms;
	link->search_end_ms = link->locked_until_ms = 0;
	renew_lease(link, link->proof.first_sent_ms);
	end_handshake(link);
}

static void receive_poll_answer(struct link *link, const struct message *message, uint64_t now_ms)
{
	const struct challenge *poll =
		redeem(link->polls, LINK_POLLS, &message->number, sizeof(message->number));

	if (!poll)
		return;
	link->round_trip_ms = (link->round_trip_ms + now_ms - poll->sent_ms) / 2;
	if (poll->sent_ms >= link->answered_ms)
		renew_lease(link, poll->sent_ms);
}

static bool receive_data(struct link *link, const struct datagram *in, uint64_t now_ms,
			 struct message *message)
{
	if (session_decrypt(&link->session, in, message))
		return false;
	if (message->type == MESSAGE_POLL)
		receive_poll_answer(link, message, now_ms);
	else if (message->type == MESSAGE_CLOSE)
		disconnect(link, reader_u8(&message->body), now_ms);
	else
		return true;
	return false;
}

bool link_receive(struct link *link, const struct datagram *in, uint64_t now_ms,
		  struct message *message)
{
	expire(link, now_ms);
	switch (wire_type(in)) {
	case DATAGRAM_OFFER:
	case DATAGRAM_NOTICE:
		receive_knock_answer(link, in, now_ms);
		return false;
	case DATAGRAM_ACCEPT:
		receive_accept(link, in, now_ms);
		return false;
	default:
		return receive_data(link, in, now_ms, message);
	}
}
