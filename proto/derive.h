/* Every derived key, id and MAC: keyed BLAKE2b-256 of "zia1 ", a label, a zero byte and data. */
#pragma once

#include <stddef.h>

#include "proto/keys.h"

/* out may be the key itself. */
void derive_key(struct key *out, const struct key *key, const char *label);

/* The first out_size bytes, at most 32. */
void derive_bytes(void *out, size_t out_size, const struct key *key, const char *label,
		  const void *data, size_t size);
