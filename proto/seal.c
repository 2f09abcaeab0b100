#include "proto/seal.h"

#include <sodium.h>

#include "proto/bytes.h"
#include "proto/derive.h"

/* What a seal is bound to: the store, then the seal's own id, audience and generation. */
struct context {
	struct id store;
	uint8_t header[offsetof(struct sealed_key, nonce)];
};

static struct context context_of(const struct sealed_key *sealed, const struct id *store)
{
	struct context context = { .store = *store };

	memcpy(context.header, sealed, sizeof(context.header));
	return context;
}

static void step_back(struct key *key, uint32_t generations)
{
	while (generations--)
		derive_key(key, key, "older generation");
}

void seal_derive_kek(struct kek *kek, const struct key *recovery_secret, uint32_t generation)
{
	derive_bytes(&kek->audience, ID_BYTES, recovery_secret, "audience", "", 0);
	derive_key(&kek->key, recovery_secret, "last generation");
	step_back(&kek->key, GENERATION_LAST - generation);
	kek->generation = generation;
}

static void derive_sealing_key(struct key *key, const struct kek *kek, uint32_t generation)
{
	*key = kek->key;
	step_back(key, kek->generation - generation);
	derive_key(key, key, "seal");
}

void seal_make(struct sealed_key *sealed, const struct key *key, const struct id *store,
	       const struct kek *kek)
{
	struct writer generation = writer_of(sealed->generation, sizeof(sealed->generation));
	struct context context;
	struct key sealing_key;

	sealed->audience = kek->audience;
	writer_u32(&generation, kek->generation);
	randombytes_buf(sealed->nonce, sizeof(sealed->nonce));
	context = context_of(sealed, store);
	derive_sealing_key(&sealing_key, kek, kek->generation);
	crypto_aead_xchacha20poly1305_ietf_encrypt(sealed->box, NULL, key->bytes, KEY_BYTES,
						   (uint8_t *)&context, sizeof(context), NULL,
						   sealed->nonce, sealing_key.bytes);
	sodium_memzero(&sealing_key, sizeof(sealing_key));
}

int seal_open(struct key *key, const struct sealed_key *sealed, const struct id *store,
	      const struct kek *kek)
{
	struct reader reader = reader_of(sealed->generation, sizeof(sealed->generation));
	uint32_t generation = reader_u32(&reader);
	struct context context = context_of(sealed, store);
	struct key sealing_key;
	int forged;

	if (!id_equal(&sealed->audience, &kek->audience) || generation > kek->generation)
		return -ENOKEY;
	derive_sealing_key(&sealing_key, kek, generation);
	forged = crypto_aead_xchacha20poly1305_ietf_decrypt(
		key->bytes, NULL, NULL, sealed->box, sizeof(sealed->box), (uint8_t *)&context,
		sizeof(context), sealed->nonce, sealing_key.bytes);
	sodium_memzero(&sealing_key, sizeof(sealing_key));
	return forged ? -EBADMSG : 0;
}
