#include "keyd/token.h"

#include <sys/param.h>

#include "base/log.h"
#include "keyd/requests.h"

int token_unlock(struct token *token, const struct key *key)
{
	struct locked_vault locked;
	int err = vault_load(&locked, token->state_fd);

	if (!err)
		err = vault_open(&token->vault, &locked, key);
	if (!err)
		token->unlocked = true;
	return err;
}

static void end_visit(struct token *token, struct visit *visit, enum reason reason)
{
	struct session *sessions[] = { &visit->current, &visit->next };
	struct datagram out;

	for (size_t i = 0; i < COUNT_OF(sessions); i++) {
		if (sessions[i]->open) {
			session_close(sessions[i], reason, &out);
			token->send(token->context, &out, &visit->address);
		}
	}
	sodium_memzero(visit, sizeof(*visit));
}

void token_lock(struct token *token)
{
	for (int slot = 0; slot < BINDINGS_MAX; slot++)
		end_visit(token, &token->visits[slot], REASON_LOCKED);
	sodium_memzero(&token->vault, sizeof(token->vault));
	sodium_memzero(&token->window, sizeof(token->window));
	token->unlocked = false;
}

int token_unbind(struct token *token, const char *name)
{
	int slot = bindings_remove(&token->bindings, token->state_fd, name);

	if (slot < 0)
		return slot;
	end_visit(token, &token->visits[slot], REASON_UNBOUND);
	return 0;
}

static void withdraw_offer(struct visit *visit)
{
	sodium_memzero(&visit->offer, sizeof(visit->offer));
	visit->offered = false;
}

static uint64_t expire_session(struct session *session, uint64_t end_ms, uint64_t now_ms)
{
	if (session->open && now_ms >= end_ms)
		session_end(session);
	return session->open ? end_ms : NEVER_MS;
}

static uint64_t expire_visit(struct visit *visit, uint64_t now_ms)
{
	uint64_t current_ms = expire_session(
		&visit->current, MIN(visit->current_end_ms, visit->idle_end_ms), now_ms);
	uint64_t next_ms = expire_session(&visit->next, visit->next_end_ms, now_ms);

	if (visit->offered && now_ms >= visit->offer_end_ms)
		withdraw_offer(visit);
	return MIN(MIN(current_ms, next_ms), visit->offered ? visit->offer_end_ms : NEVER_MS);
}

uint64_t token_expire(struct token *token, uint64_t now_ms)
{
	uint64_t deadline_ms = NEVER_MS;

	for (int slot = 0; slot < BINDINGS_MAX; slot++) {
		uint64_t end_ms = expire_visit(&token->visits[slot], now_ms);

		deadline_ms = MIN(deadline_ms, end_ms);
	}
	return deadline_ms;
}

/* Answering a recorded knock would tell a stranger that this token is near. */
static bool is_new_knock(struct token *token, const uint8_t nonce[NONCE_BYTES])
{
	uint64_t start;

	memcpy(&start, nonce, sizeof(start));
	for (size_t i = 0; i < MIN(token->knock_count, TOKEN_KNOCKS_REMEMBERED); i++)
		if (token->knocks[i] == start)
			return false;
	token->knocks[token->knock_count++ % TOKEN_KNOCKS_REMEMBERED] = start;
	return true;
}

/* Every knock gets the same offer until one is taken up, so a backlog of them costs little. */
static void receive_knock(struct token *token, int slot, const struct datagram *in,
			  struct datagram *out, uint64_t now_ms)
{
	const struct peer *laptop = &token->bindings.slots[slot].laptop;
	struct visit *visit = &token->visits[slot];
	struct knock_answer answer = { .reason = token->unlocked ? REASON_NONE : REASON_LOCKED };

	if (handshake_read_knock(laptop, in, answer.nonce) || !is_new_knock(token, answer.nonce))
		return;
	if (token->unlocked) {
		if (!visit->offered)
			handshake_make_offer(&visit->offer);
		visit->offered = true;
		visit->offer_end_ms = now_ms + IDLE_MS;
		memcpy(answer.public_key, visit->offer.public_key, POINT_BYTES);
	}
	handshake_answer(laptop, &answer, out);
}

static void list_audiences(struct audiences *audiences, const struct vault *vault)
{
	audiences->count = vault->kek_count;
	for (size_t i = 0; i < vault->kek_count; i++)
		audiences->held[i] =
			(struct audience){ vault->keks[i].audience, vault->keks[i].generation };
}

static void receive_proof(struct token *token, int slot, const struct datagram *in,
			  const struct address *from, struct datagram *out, uint64_t now_ms)
{
	struct visit *visit = &token->visits[slot];
	struct audiences audiences;
	struct handshake handshake;
	uint8_t hash[sizeof(visit->proof_hash)];

	crypto_generichash(hash, sizeof(hash), in->bytes, in->size, NULL, 0);
	if (visit->next.open && memcmp(hash, visit->proof_hash, sizeof(hash)) == 0) {
		*out = visit->accept;
	} else if (visit->offered &&
		   !handshake_read_proof(&handshake, &visit->offer,
					 &token->bindings.slots[slot].laptop, in)) {
		withdraw_offer(visit);
		list_audiences(&audiences, &token->vault);
		handshake_accept(&handshake, &token->vault.identity, &audiences, &visit->next, out);
		memcpy(visit->proof_hash, hash, sizeof(hash));
		visit->accept = *out;
		visit->address = *from;
		visit->next_end_ms = now_ms + IDLE_MS;
	}
	sodium_memzero(&handshake, sizeof(handshake));
}

static int decrypt(struct visit *visit, const struct datagram *in, struct message *message,
		   uint64_t now_ms)
{
	if (session_decrypt(&visit->next, in, message))
		return session_decrypt(&visit->current, in, message);
	visit->current = visit->next;
	visit->current_end_ms = now_ms + SESSION_LIFE_MS;
	session_end(&visit->next);
	return 0;
}

static void receive_data(struct token *token, int slot, const struct datagram *in,
			 const struct address *from, struct datagram *out, uint64_t now_ms)
{
	struct visit *visit = &token->visits[slot];
	uint8_t buffer[MESSAGE_BYTES];
	struct message request;
	struct writer answer;

	if (decrypt(visit, in, &request, now_ms))
		return;
	visit->address = *from;
	visit->idle_end_ms = now_ms + IDLE_MS;
	answer = session_message(buffer, request.type, request.number);
	if (request.type == MESSAGE_CLOSE)
		session_end(&visit->current);
	else if (!requests_answer(&token->vault, &request, &answer))
		session_encrypt(&visit->current, &answer, out);
	sodium_memzero(buffer, answer.size);
}

static int bind_laptop(void *context, struct peer *laptop)
{
	struct token *token = context;
	int slot = bindings_add(&token->bindings, token->state_fd, laptop);

	if (slot < 0) {
		log_error("cannot bind laptop '%s': %s", laptop->name, strerror(-slot));
		return slot;
	}
	end_visit(token, &token->visits[slot], REASON_NONE);
	log_info("paired with laptop '%s'", laptop->name);
	return 0;
}

static void receive_pairing(struct token *token, const struct datagram *in, struct datagram *out,
			    uint64_t now_ms)
{
	const struct pairing_host host = { &token->vault.identity, token->name, bind_laptop,
					   token };

	if (pairing_serve(&token->window, &host, in, out, now_ms))
		log_info("a laptop tried a wrong pairing code (try %zu of %d)",
			 token->window.verdict_count, CODE_TRIES);
}

void token_receive(struct token *token, const struct datagram *in, const struct address *from,
		   uint64_t now_ms)
{
	int type = wire_type(in);
	struct datagram out;

	out.size = 0;
	token_expire(token, now_ms);
	if (type == DATAGRAM_PAIR_START || type == DATAGRAM_PAIR_REQUEST)
		receive_pairing(token, in, &out, now_ms);
	/* No datagram says which laptop sent it, so each binding gets a try. */
	for (int slot = 0; slot < BINDINGS_MAX && !out.size; slot++) {
		if (!bindings_has(&token->bindings, slot))
			continue;
		if (type == DATAGRAM_KNOCK)
			receive_knock(token, slot, in, &out, now_ms);
		else if (type == DATAGRAM_PROOF)
			receive_proof(token, slot, in, from, &out, now_ms);
		else if (type == DATAGRAM_DATA)
			receive_data(token, slot, in, from, &out, now_ms);
	}
	if (out.size)
		token->send(token->context, &out, from);
}
