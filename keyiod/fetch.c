#include "keyiod/fetch.h"

#include <sys/param.h>

enum {
	RESEND_MIN_MS = 50,
	RESEND_DOUBLINGS_MAX = 2,
};

static enum message_type type_of(const struct fetch *fetch)
{
	return fetch->request->type == LOCAL_FRESH ? MESSAGE_FRESH : MESSAGE_UNSEAL;
}

static size_t first_key(uint64_t part)
{
	return (size_t)part * KEYS_PER_MESSAGE;
}

static size_t key_count(const struct fetch *fetch, uint64_t part)
{
	return MIN(fetch->request->count - first_key(part), KEYS_PER_MESSAGE);
}

static bool is_missing(const struct fetch *fetch, uint64_t part)
{
	return part < FETCH_PARTS_MAX && (fetch->missing >> part & 1);
}

void fetch_init(struct fetch *fetch, struct local_request *request)
{
	memset(fetch, 0, sizeof(*fetch));
	fetch->request = request;
	fetch->missing = (1U << howmany(request->count, KEYS_PER_MESSAGE)) - 1;
	randombytes_buf(&fetch->first_number, sizeof(fetch->first_number));
}

bool fetch_write_part(const struct fetch *fetch, unsigned part, uint8_t buffer[MESSAGE_BYTES],
		      struct writer *message)
{
	const struct local_request *request = fetch->request;
	size_t item_size = request->type == LOCAL_FRESH ? ID_BYTES : sizeof(struct sealed_key);

	if (!is_missing(fetch, part))
		return false;
	*message = session_message(buffer, type_of(fetch), fetch->first_number + part);
	writer_copy(message, &request->store, ID_BYTES);
	writer_copy(message, &request->audience, ID_BYTES);
	writer_u8(message, (uint8_t)key_count(fetch, part));
	for (size_t i = 0; i < key_count(fetch, part); i++)
		writer_copy(message, &request->sealed[first_key(part) + i], item_size);
	return true;
}

void fetch_sent(struct fetch *fetch, uint64_t round_trip_ms, uint64_t now_ms)
{
	fetch->resend_ms = now_ms + round_trip_ms * 3 / 2 +
			   ((uint64_t)RESEND_MIN_MS << MIN(fetch->rounds, RESEND_DOUBLINGS_MAX));
	fetch->rounds++;
}

static void read_key(struct fetch *fetch, struct reader *body, size_t index)
{
	struct sealed_key *sealed = &fetch->request->sealed[index];

	if (fetch->request->type == LOCAL_FRESH) {
		reader_expect(body, &sealed->id, ID_BYTES);
		reader_copy(body, (uint8_t *)sealed + ID_BYTES, sizeof(*sealed) - ID_BYTES);
	} else {
		fetch->opened[index] = (uint8_t)reader_count(body, 1);
	}
	reader_copy(body, &fetch->keys[index], KEY_BYTES);
}

void fetch_receive(struct fetch *fetch, const struct message *message)
{
	uint64_t part = message->number - fetch->first_number;
	struct reader body = message->body;

	if (message->type != type_of(fetch) || !is_missing(fetch, part))
		return;
	if (reader_u8(&body) != REASON_NONE) {
		fetch->err = -EACCES;
	} else {
		for (size_t i = 0; i < key_count(fetch, part); i++)
			read_key(fetch, &body, first_key(part) + i);
		if (reader_finish(&body))
			fetch->err = -EPROTO;
	}
	fetch->missing &= fetch->err ? 0 : ~(1U << part);
}

int fetch_write_reply(const struct fetch *fetch, struct writer *reply)
{
	const struct local_request *request = fetch->request;
	size_t size = request->count * KEY_BYTES;

	if (fetch->err)
		return fetch->err;
	if (request->type == LOCAL_FRESH)
		writer_copy(reply, request->sealed, request->count * sizeof(request->sealed[0]));
	else
		writer_copy(reply, fetch->opened, request->count);
	if (crypto_box_seal(writer_span(reply, crypto_box_SEALBYTES + size),
			    (const uint8_t *)fetch->keys, size, request->reply_key))
		return -EINVAL;
	return 0;
}
