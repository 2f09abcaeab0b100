#include "keyd/requests.h"

static void write_fresh_key(struct writer *answer, struct sealed_key *sealed,
			    const struct id *store, const struct kek *kek)
{
	struct key key;

	randombytes_buf(&key, sizeof(key));
	seal_make(sealed, &key, store, kek);
	writer_copy(answer, sealed, sizeof(*sealed));
	writer_copy(answer, &key, sizeof(key));
	sodium_memzero(&key, sizeof(key));
}

static void write_unsealed_key(struct writer *answer, const struct sealed_key *sealed,
			       const struct id *store, const struct kek *kek)
{
	struct key key = { 0 };

	writer_u8(answer, !seal_open(&key, sealed, store, kek));
	writer_copy(answer, &key, sizeof(key));
	sodium_memzero(&key, sizeof(key));
}

/* The two requests differ only in their items: an id for each fresh key, or a whole seal. */
static int answer_keys(const struct vault *vault, struct reader *body, bool fresh,
		       struct writer *answer)
{
	struct sealed_key sealed[KEYS_PER_MESSAGE];
	struct id store, audience;
	const struct kek *kek;
	size_t count;

	reader_copy(body, &store, ID_BYTES);
	reader_copy(body, &audience, ID_BYTES);
	count = reader_count(body, KEYS_PER_MESSAGE);
	for (size_t i = 0; i < count; i++)
		reader_copy(body, &sealed[i], fresh ? sizeof(sealed[i].id) : sizeof(sealed[i]));
	if (reader_finish(body))
		return -EBADMSG;

	kek = vault_find(vault, &audience);
	writer_u8(answer, kek ? REASON_NONE : REASON_NO_AUDIENCE);
	for (size_t i = 0; kek && i < count; i++) {
		if (fresh)
			write_fresh_key(answer, &sealed[i], &store, kek);
		else
			write_unsealed_key(answer, &sealed[i], &store, kek);
	}
	return 0;
}

int requests_answer(const struct vault *vault, struct message *request, struct writer *answer)
{
	switch (request->type) {
	case MESSAGE_POLL:
		return reader_finish(&request->body);
	case MESSAGE_FRESH:
	case MESSAGE_UNSEAL:
		return answer_keys(vault, &request->body, request->type == MESSAGE_FRESH, answer);
	default:
		return -EBADMSG;
	}
}
