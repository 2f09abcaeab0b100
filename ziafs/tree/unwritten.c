#include "ziafs/tree/unwritten.h"

#include <pthread.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/secret.h"

enum {
	PIECE_BYTES = 4096,
	PIECES_MAX = (128 << 20) / PIECE_BYTES,
};

struct unwritten {
	struct unwritten *prev, *next;
	uint64_t offset;
	size_t size;
	uint8_t box[crypto_box_SEALBYTES + PIECE_BYTES];
};

/* Not the file's lock, since a thread that is stuck may have that. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic size_t piece_count;

bool unwritten_has_room(void)
{
	return piece_count < PIECES_MAX;
}

void unwritten_add(struct unwritten **list, const struct store *store, const uint8_t *data,
		   size_t size, uint64_t offset, bool is_oldest)
{
	for (size_t done = 0; done < size; done += PIECE_BYTES) {
		struct unwritten *piece = must(malloc(sizeof(*piece)));

		piece_count++;
		piece->offset = offset + done;
		piece->size = MIN(size - done, (size_t)PIECE_BYTES);
		if (crypto_box_seal(piece->box, data + done, piece->size,
				    store->settings.waiting_key))
			abort();
		pthread_mutex_lock(&lock);
		if (is_oldest)
			DL_PREPEND(*list, piece);
		else
			DL_APPEND(*list, piece);
		pthread_mutex_unlock(&lock);
	}
	secret_wipe_traces();
}

/* The piece after another, or with NULL the first. */
static struct unwritten *next(struct unwritten *const *list, const struct unwritten *piece)
{
	struct unwritten *found;

	pthread_mutex_lock(&lock);
	found = piece ? piece->next : *list;
	pthread_mutex_unlock(&lock);
	return found;
}

bool unwritten_exists(struct unwritten *const *list)
{
	return next(list, NULL);
}

static int open_piece(uint8_t *plain, const struct store *store, const struct unwritten *piece)
{
	return cipher_open_waiting(plain, &store->settings.store_key.id, piece->box,
				   crypto_box_SEALBYTES + piece->size);
}

int unwritten_overlay(struct unwritten *const *list, const struct store *store, uint8_t *out,
		      size_t size, uint64_t offset)
{
	for (const struct unwritten *piece = NULL; (piece = next(list, piece));) {
		uint64_t from = MAX(offset, piece->offset);
		uint64_t to = MIN(offset + size, piece->offset + piece->size);
		uint8_t plain[PIECE_BYTES];
		int err;

		if (from >= to)
			continue;
		err = open_piece(plain, store, piece);
		if (err)
			return err;
		memcpy(out + (from - offset), plain + (from - piece->offset), to - from);
	}
	return 0;
}

static void remove_piece(struct unwritten **list, struct unwritten *piece)
{
	pthread_mutex_lock(&lock);
	DL_DELETE(*list, piece);
	pthread_mutex_unlock(&lock);
	free(piece);
	piece_count--;
}

int unwritten_flush(struct unwritten **list, const struct store *store, struct content *content)
{
	for (struct unwritten *piece; (piece = next(list, NULL));) {
		uint8_t plain[PIECE_BYTES];
		int err = open_piece(plain, store, piece);

		if (!err)
			err = content_write(content, plain, piece->size, piece->offset);
		if (err)
			return err;
		remove_piece(list, piece);
	}
	return 0;
}

void unwritten_discard(struct unwritten **list)
{
	for (struct unwritten *piece; (piece = next(list, NULL));)
		remove_piece(list, piece);
}
