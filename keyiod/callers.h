/* The programs that are connected to keyiod: their requests, calls for keys, and watches. */
#pragma once

#include <limits.h>

#include "keyiod/fetch.h"
#include "keyiod/tokens.h"

enum {
	CALLERS_MAX = 512,
	/* More would overflow a token's socket, and crowd out the polls. */
	CALLERS_FETCHES_MAX = 4,
};

struct caller {
	int fd;
	bool gone;
	enum {
		CALLER_IDLE,
		CALLER_WANTS_KEYS,
		CALLER_WATCHES
	} activity;
	struct local_request request; /* the one that began the activity */

	struct fetch *fetch; /* NULL until the call has its turn and a token */
	uint8_t fetch_session[SESSION_ID_BYTES];
	uint64_t asked_ms, heartbeat_ms;

	bool has_heard, is_clogged, is_ready_to_sleep;
	struct presence_event heard;
};

struct callers {
	struct tokens *tokens;
	char pairings_path[PATH_MAX], manual_lock_path[PATH_MAX];
	bool has_unsaved_lock;
	struct caller *all[CALLERS_MAX];
	size_t count, fetch_count;
};

void callers_accept(struct callers *callers, int listen_fd);

/* Takes one request. */
void callers_serve(struct callers *callers, struct caller *caller, uint64_t now_ms);

/* For tokens_receive(), with the callers as its context. */
void callers_take_answer(void *context, const struct message *answer);

/*
 * Moves each call along, tells each watcher what is new, and frees the callers that are gone.
 * It never waits for one. Returns when to call it again.
 */
uint64_t callers_tick(struct callers *callers, uint64_t now_ms);

/* The manual lock is its file, which a keyiod with another runtime directory may have changed. */
void callers_follow_manual_lock(struct callers *callers, uint64_t now_ms);

bool callers_are_ready_to_sleep(const struct callers *callers);
