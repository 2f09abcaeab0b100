/*
 * The commands that a running keyd takes over its local socket. A request is one byte and its
 * argument; a reply is an errno (0 for success) in one byte, then lines of text.
 */
#pragma once

#include "keyd/token.h"

enum {
	CONTROL_BYTES = 4096,
};

enum control_command {
	CONTROL_STATUS = 1,
	CONTROL_PAIR,	/* fails with ENOKEY while locked */
	CONTROL_UNLOCK, /* the stretched PIN, so that Argon2id never holds up a poll */
	CONTROL_LOCK,
	CONTROL_UNBIND, /* a name */
};

void control_serve(struct token *token, const char *listening_at, struct reader *request,
		   struct writer *reply, uint64_t now_ms);
