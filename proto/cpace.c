#include "proto/cpace.h"

#include <sodium.h>

#define DOMAIN "CPaceRistretto255"

enum {
	HASH_BLOCK_BYTES = 128,
};

/* The draft's prepend_len(). A length under 128 takes one byte. */
static void hash_field(crypto_hash_sha512_state *state, const void *field, size_t size)
{
	uint8_t length = (uint8_t)size;

	crypto_hash_sha512_update(state, &length, 1);
	crypto_hash_sha512_update(state, field, size);
}

static void hash_text(crypto_hash_sha512_state *state, const char *text)
{
	hash_field(state, text, strlen(text));
}

int cpace_share(uint8_t share[POINT_BYTES], const struct cpace *cpace,
		const uint8_t scalar[CPACE_SCALAR_BYTES])
{
	static const uint8_t zeros[HASH_BLOCK_BYTES];
	uint8_t hash[crypto_hash_sha512_BYTES], generator[POINT_BYTES];
	crypto_hash_sha512_state state;
	int failed;

	/* The first three fields, with their lengths, fill exactly one block. */
	crypto_hash_sha512_init(&state);
	hash_text(&state, DOMAIN);
	hash_text(&state, cpace->password);
	hash_field(&state, zeros, sizeof(zeros) - 3 - strlen(DOMAIN) - strlen(cpace->password));
	hash_text(&state, cpace->channel);
	hash_field(&state, cpace->session, NONCE_BYTES);
	crypto_hash_sha512_final(&state, hash);

	crypto_core_ristretto255_from_hash(generator, hash);
	failed = crypto_scalarmult_ristretto255(share, scalar, generator);
	sodium_memzero(hash, sizeof(hash));
	sodium_memzero(generator, sizeof(generator));
	return failed ? -EBADMSG : 0;
}

int cpace_key(uint8_t key[CPACE_KEY_BYTES], const struct cpace *cpace, bool initiator,
	      const uint8_t scalar[CPACE_SCALAR_BYTES], const uint8_t own_share[POINT_BYTES],
	      const uint8_t other_share[POINT_BYTES])
{
	crypto_hash_sha512_state state;
	uint8_t point[POINT_BYTES];

	if (crypto_scalarmult_ristretto255(point, scalar, other_share))
		return -EBADMSG;
	crypto_hash_sha512_init(&state);
	hash_text(&state, DOMAIN "_ISK");
	hash_field(&state, cpace->session, NONCE_BYTES);
	hash_field(&state, point, POINT_BYTES);
	hash_field(&state, initiator ? own_share : other_share, POINT_BYTES);
	hash_text(&state, cpace->initiator_data);
	hash_field(&state, initiator ? other_share : own_share, POINT_BYTES);
	hash_text(&state, cpace->responder_data);
	crypto_hash_sha512_final(&state, key);
	sodium_memzero(point, sizeof(point));
	return 0;
}
