#include "keyd/vault.h"

#include "base/file.h"
#include "base/secret.h"
#include "proto/state_file.h"

enum {
	/* RFC 9106's choice for machines with little memory: an eighth of a Pi Zero's. */
	ARGON2_PASSES = 3,
	ARGON2_MEMORY_KIB = 64 << 10,
	/* A file may ask for other costs, up to these. */
	ARGON2_PASSES_MAX = 64,
	ARGON2_MEMORY_KIB_MAX = 1 << 20,
	FILE_BYTES = STATE_FILE_FRAME_BYTES + sizeof(struct locked_vault),
};

int vault_stretch_pin(struct key *key, const struct locked_vault *locked, const struct pin *pin)
{
	if (crypto_pwhash(key->bytes, KEY_BYTES, pin->text, pin->size, locked->salt, locked->passes,
			  (size_t)locked->memory_kib << 10, crypto_pwhash_ALG_ARGON2ID13))
		return -ENOMEM;
	return 0;
}

static void encrypt(struct locked_vault *locked, const struct vault *vault, const struct key *key)
{
	uint8_t *buffer = must(secret_alloc(sizeof(locked->box)));
	struct writer plain = writer_of(buffer, sizeof(locked->box) - TAG_BYTES);

	peer_write_identity(&plain, &vault->identity);
	writer_u8(&plain, (uint8_t)vault->kek_count);
	for (size_t i = 0; i < vault->kek_count; i++) {
		writer_copy(&plain, &vault->keks[i].audience, ID_BYTES);
		writer_u32(&plain, vault->keks[i].generation);
		writer_copy(&plain, &vault->keks[i].key, KEY_BYTES);
	}
	randombytes_buf(locked->nonce, sizeof(locked->nonce));
	crypto_aead_xchacha20poly1305_ietf_encrypt(locked->box, NULL, buffer, plain.size, NULL, 0,
						   NULL, locked->nonce, key->bytes);
	locked->box_size = plain.size + TAG_BYTES;
	secret_free(buffer);
}

static int read_contents(struct vault *vault, const uint8_t *bytes, size_t size)
{
	struct reader plain = reader_of(bytes, size);

	peer_read_identity(&plain, &vault->identity);
	vault->kek_count = reader_count(&plain, AUDIENCES_MAX);
	for (size_t i = 0; i < vault->kek_count; i++) {
		reader_copy(&plain, &vault->keks[i].audience, ID_BYTES);
		vault->keks[i].generation = reader_u32(&plain);
		reader_copy(&plain, &vault->keks[i].key, KEY_BYTES);
	}
	return reader_finish(&plain);
}

int vault_open(struct vault *vault, const struct locked_vault *locked, const struct key *key)
{
	uint8_t *buffer = must(secret_alloc(sizeof(locked->box)));
	int err = -EKEYREJECTED;

	if (!crypto_aead_xchacha20poly1305_ietf_decrypt(buffer, NULL, NULL, locked->box,
							locked->box_size, NULL, 0, locked->nonce,
							key->bytes))
		err = read_contents(vault, buffer, locked->box_size - TAG_BYTES);
	secret_free(buffer);
	return err;
}

static int save(int state_fd, const struct locked_vault *locked)
{
	uint8_t bytes[FILE_BYTES];
	struct writer file = state_file_begin(bytes, sizeof(bytes), VAULT_FIRST_LINE);

	writer_u32(&file, locked->passes);
	writer_u32(&file, locked->memory_kib);
	writer_copy(&file, locked->salt, sizeof(locked->salt));
	writer_copy(&file, locked->nonce, sizeof(locked->nonce));
	writer_copy(&file, locked->box, locked->box_size);
	state_file_end(&file);
	return file_save(state_fd, VAULT_FILE, bytes, file.size);
}

int vault_create(int state_fd, const struct key *recovery_secret, const struct pin *pin)
{
	struct locked_vault locked = { .passes = ARGON2_PASSES, .memory_kib = ARGON2_MEMORY_KIB };
	struct vault *vault = must(secret_alloc(sizeof(*vault)));
	struct key *key = must(secret_alloc(sizeof(*key)));
	int err;

	peer_generate_identity(&vault->identity);
	seal_derive_kek(&vault->keks[vault->kek_count++], recovery_secret, GENERATION_FIRST);
	randombytes_buf(locked.salt, sizeof(locked.salt));
	err = vault_stretch_pin(key, &locked, pin);
	if (!err) {
		encrypt(&locked, vault, key);
		err = save(state_fd, &locked);
	}
	secret_free(key);
	secret_free(vault);
	return err;
}

int vault_parse(struct locked_vault *locked, const void *bytes, size_t size)
{
	struct reader file = state_file_read(bytes, size, VAULT_FIRST_LINE);

	locked->passes = reader_u32(&file);
	locked->memory_kib = reader_u32(&file);
	reader_copy(&file, locked->salt, sizeof(locked->salt));
	reader_copy(&file, locked->nonce, sizeof(locked->nonce));
	locked->box_size = file.left;
	if (locked->box_size > sizeof(locked->box) || locked->passes > ARGON2_PASSES_MAX ||
	    locked->memory_kib > ARGON2_MEMORY_KIB_MAX)
		return -EBADMSG;
	reader_copy(&file, locked->box, locked->box_size);
	return reader_finish(&file);
}

int vault_load(struct locked_vault *locked, int state_fd)
{
	uint8_t bytes[FILE_BYTES];
	ssize_t size = file_load(state_fd, VAULT_FILE, bytes, sizeof(bytes));

	return size < 0 ? (int)size : vault_parse(locked, bytes, (size_t)size);
}

const struct kek *vault_find(const struct vault *vault, const struct id *audience)
{
	for (size_t i = 0; i < vault->kek_count; i++)
		if (id_equal(&vault->keks[i].audience, audience))
			return &vault->keks[i];
	return NULL;
}
