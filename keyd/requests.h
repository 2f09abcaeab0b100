/* What a laptop may ask for inside a session. */
#pragma once

#include "keyd/vault.h"
#include "proto/session.h"

/* Appends the body of the answer. Returns -EBADMSG for a request that gets none. */
MUST_CHECK int requests_answer(const struct vault *vault, struct message *request,
			       struct writer *answer);
