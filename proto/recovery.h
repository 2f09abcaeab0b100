/* The recovery key: 160 random bits and a 32-bit checksum, written in hexadecimal. */
#pragma once

#include "base/util.h"
#include "proto/keys.h"
#include "proto/typed.h"

enum {
	RECOVERY_DIGITS = 48,
	RECOVERY_TEXT_BYTES = TYPED_BYTES(RECOVERY_DIGITS),
};

void recovery_generate(struct key *secret, char text[RECOVERY_TEXT_BYTES]);

/* Returns -ENODATA for too few digits, -E2BIG for too many, and -EBADMSG for a wrong one. */
MUST_CHECK int recovery_parse(struct key *secret, const char *text, size_t size);
