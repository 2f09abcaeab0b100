/* What a token does with each datagram. The caller supplies the time and owns the socket. */
#pragma once

#include "base/address.h"
#include "keyd/bindings.h"
#include "keyd/vault.h"
#include "proto/handshake.h"
#include "proto/pairing.h"

enum {
	TOKEN_KNOCKS_REMEMBERED = 1024,
};

/* What a token keeps of a laptop that is talking to it. All of it is wiped once that stops. */
struct visit {
	struct address address;
	bool offered;
	struct offer offer;
	/* A new session waits in next until the laptop uses it, since its ACCEPT may be lost. */
	struct session current, next;
	uint8_t proof_hash[crypto_generichash_BYTES];
	struct datagram accept;
	uint64_t offer_end_ms, current_end_ms, next_end_ms, idle_end_ms;
};

/* Holds keys: keep it in the secret arena. Zero it, then set the fields up to the bindings. */
struct token {
	int state_fd;
	char name[PEER_NAME_MAX + 1];
	void (*send)(void *context, const struct datagram *datagram, const struct address *to);
	void *context;
	struct bindings bindings;

	bool unlocked;
	struct vault vault;
	struct pairing_window window;
	struct visit visits[BINDINGS_MAX]; /* by slot */
	uint64_t knocks[TOKEN_KNOCKS_REMEMBERED];
	size_t knock_count;
};

/* Takes the stretched PIN. Returns -EKEYREJECTED, and changes nothing, if it is wrong. */
MUST_CHECK int token_unlock(struct token *token, const struct key *key);

/* Both tell the laptops concerned, which lock at once. */
void token_lock(struct token *token);
MUST_CHECK int token_unbind(struct token *token, const char *name);

void token_receive(struct token *token, const struct datagram *in, const struct address *from,
		   uint64_t now_ms);

/* Wipes the sessions and offers that have expired. Returns when the next one will. */
uint64_t token_expire(struct token *token, uint64_t now_ms);
