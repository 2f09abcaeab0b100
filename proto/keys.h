/* Directory keys and their seals, as both the link and the store carry them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
	KEY_BYTES = 32,
	ID_BYTES = 16,
};

struct key {
	uint8_t bytes[KEY_BYTES];
};

/* Names a store, a directory key, or an audience (those who hold one key-encrypting key). */
struct id {
	uint8_t bytes[ID_BYTES];
};

/* A directory key under a key-encrypting key. Bytes only, so this is its layout everywhere. */
struct sealed_key {
	struct id id;
	struct id audience;
	uint8_t generation[4]; /* little-endian */
	uint8_t nonce[24];
	uint8_t box[KEY_BYTES + 16];
};

static inline bool id_equal(const struct id *a, const struct id *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}
