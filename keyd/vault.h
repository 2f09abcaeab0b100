/* The token's secrets, and the file that keeps them under the PIN. */
#pragma once

#include "keyd/pin.h"
#include "proto/peer.h"
#include "proto/seal.h"
#include "proto/wire.h"

#define VAULT_FILE "token.vault"
#define VAULT_FIRST_LINE "zia vault 1\n"

struct vault {
	struct identity identity;
	size_t kek_count;
	struct kek keks[AUDIENCES_MAX]; /* the owner's comes first */
};

/* The file, with its secrets still encrypted. */
struct locked_vault {
	uint32_t passes, memory_kib;
	uint8_t salt[crypto_pwhash_SALTBYTES];
	uint8_t nonce[crypto_aead_xchacha20poly1305_ietf_NPUBBYTES];
	size_t box_size;
	uint8_t box[1024];
};

/* Writes the vault of a new token. */
MUST_CHECK int vault_create(int state_fd, const struct key *recovery_secret, const struct pin *pin);

/* Both return -EBADMSG for a damaged file. */
MUST_CHECK int vault_load(struct locked_vault *locked, int state_fd);
MUST_CHECK int vault_parse(struct locked_vault *locked, const void *bytes, size_t size);

/* Runs Argon2id, which takes seconds on a small board. */
MUST_CHECK int vault_stretch_pin(struct key *key, const struct locked_vault *locked,
				 const struct pin *pin);

/* Returns -EKEYREJECTED if the key came from a wrong PIN. */
MUST_CHECK int vault_open(struct vault *vault, const struct locked_vault *locked,
			  const struct key *key);

/* The key-encrypting key of that audience, or NULL. */
const struct kek *vault_find(const struct vault *vault, const struct id *audience);
