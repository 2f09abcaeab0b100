/* The laptop's tokens: a link and a socket for each, and what their states add up to. */
#pragma once

#include "keyiod/client.h"
#include "keyiod/pairings.h"
#include "proto/link.h"

/* Either one ends every session, and no new one is made while it holds. */
enum pause {
	PAUSE_MANUAL_LOCK = 1,
	PAUSE_SLEEP = 2,
};

struct remote {
	struct link link;
	char address[ADDRESS_TEXT_BYTES];
	int fd; /* -1 until there is something to send, and during a pause */
	enum link_state logged_state;
};

/* Holds session keys: keep it in the secret arena. */
struct tokens {
	struct identity identity;
	unsigned pauses;
	size_t count;
	struct remote *remotes[PAIRINGS_MAX];
};

/* Reads the pairings again. A token whose entry has not changed keeps its session. */
MUST_CHECK int tokens_load(struct tokens *tokens, const char *path, uint64_t now_ms);

void tokens_pause(struct tokens *tokens, enum pause pause, bool holds, uint64_t now_ms);

/* Looks for each absent token at once, unless one that holds the audience is here. */
void tokens_search(struct tokens *tokens, const struct id *audience, uint64_t now_ms);

/* Sends what is due and wipes what has expired. Returns when to call it again. */
uint64_t tokens_tick(struct tokens *tokens, uint64_t now_ms);

/* Reads what has come from a token, and hands each answer for keys to the callback. */
void tokens_receive(struct remote *remote,
		    void (*on_answer)(void *context, const struct message *answer), void *context);

/* The token that is here, holds the audience (NULL: any) and has the longest lease, or NULL. */
struct remote *tokens_find(const struct tokens *tokens, const struct id *audience, uint64_t now_ms);

/* The owner of the token that was paired first, of those that are here, or NULL. */
const struct id *tokens_owner(const struct tokens *tokens, uint64_t now_ms);
void tokens_send(struct remote *remote, const struct writer *message);

struct presence_event tokens_presence(const struct tokens *tokens, const struct id *audience,
				      uint64_t now_ms);

/* The JSON of client_status(), to free(). */
char *tokens_status(const struct tokens *tokens, uint64_t now_ms);
