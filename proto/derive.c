#include "proto/derive.h"

#include <sodium.h>

void derive_bytes(void *out, size_t out_size, const struct key *key, const char *label,
		  const void *data, size_t size)
{
	static const uint8_t prefix[] = "zia1 ";
	crypto_generichash_state state;
	uint8_t hash[KEY_BYTES];

	crypto_generichash_init(&state, key->bytes, KEY_BYTES, sizeof(hash));
	crypto_generichash_update(&state, prefix, sizeof(prefix) - 1);
	crypto_generichash_update(&state, (const uint8_t *)label, strlen(label) + 1);
	crypto_generichash_update(&state, data, size);
	crypto_generichash_final(&state, hash, sizeof(hash));
	memcpy(out, hash, out_size);
	sodium_memzero(hash, sizeof(hash));
	sodium_memzero(&state, sizeof(state));
}

void derive_key(struct key *out, const struct key *key, const char *label)
{
	derive_bytes(out, sizeof(*out), key, label, "", 0);
}
