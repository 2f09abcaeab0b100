#include "keyiod/pairings.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "base/secret.h"
#include "proto/state_file.h"

enum {
	FILE_BYTES = STATE_FILE_FRAME_BYTES + crypto_sign_SEEDBYTES +
		     PAIRINGS_MAX * (PEER_BYTES_MAX + ADDRESS_TEXT_BYTES),
};

int pairings_parse(struct pairings *pairings, const void *bytes, size_t size)
{
	struct reader file = state_file_read(bytes, size, PAIRINGS_FIRST_LINE);

	memset(pairings, 0, sizeof(*pairings));
	peer_read_identity(&file, &pairings->identity);
	while (file.left && pairings->count < PAIRINGS_MAX) {
		struct paired_token *token = &pairings->tokens[pairings->count++];

		peer_read(&file, &token->peer);
		reader_copy(&file, token->address, reader_count(&file, ADDRESS_TEXT_BYTES - 1));
	}
	return reader_finish(&file);
}

int pairings_load(struct pairings *pairings, const char *path)
{
	uint8_t *bytes = must(secret_alloc(FILE_BYTES));
	ssize_t size = file_load(AT_FDCWD, path, bytes, FILE_BYTES);
	int err = size < 0 ? (int)size : pairings_parse(pairings, bytes, (size_t)size);

	secret_free(bytes);
	if (err == -ENOENT) {
		pairings->count = 0;
		peer_generate_identity(&pairings->identity);
		return 0;
	}
	if (err == -EBADMSG || err == -EFBIG) {
		log_error("%s is damaged, or is from a newer version", path);
		log_hint("move it away, then pair again: no store depends on it");
	} else if (err) {
		log_error("cannot read %s: %s", path, strerror(-err));
	}
	return err;
}

static int save(const struct pairings *pairings, const char *path)
{
	uint8_t *bytes = must(secret_alloc(FILE_BYTES));
	struct writer file = state_file_begin(bytes, FILE_BYTES, PAIRINGS_FIRST_LINE);
	int err;

	peer_write_identity(&file, &pairings->identity);
	for (size_t i = 0; i < pairings->count; i++) {
		const struct paired_token *token = &pairings->tokens[i];

		peer_write(&file, &token->peer);
		writer_u8(&file, (uint8_t)strlen(token->address));
		writer_copy(&file, token->address, strlen(token->address));
	}
	state_file_end(&file);
	err = file_save(AT_FDCWD, path, bytes, file.size);
	secret_free(bytes);
	return err;
}

int pairings_add(struct pairings *pairings, const char *path, const struct paired_token *token)
{
	size_t at = 0;

	while (at < pairings->count &&
	       !peer_is_same_device(&pairings->tokens[at].peer, &token->peer))
		at++;
	if (at == PAIRINGS_MAX)
		return -EUSERS;
	if (at == pairings->count)
		pairings->count++;
	pairings->tokens[at] = *token;
	return save(pairings, path);
}
