#include "ziafs/cache/ledger.h"

#include <sys/param.h>
#include <utlist.h>

struct ledger ledger = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.progress = PTHREAD_COND_INITIALIZER,
	.has_work = PTHREAD_COND_INITIALIZER,
	.phase = PHASE_SHUT,
};

struct cached_file *ledger_find_file(uint64_t node_id)
{
	struct cached_file *file;

	HASH_FIND(hh, ledger.files, &node_id, sizeof(node_id), file);
	return file;
}

struct cached_file *ledger_add_file(uint64_t node_id)
{
	struct cached_file *file = ledger_find_file(node_id);

	if (!file) {
		file = must(calloc(1, sizeof(*file)));
		file->node_id = node_id;
		HASH_ADD(hh, ledger.files, node_id, sizeof(node_id), file);
	}
	return file;
}

void ledger_tell_waiters(struct cached_file *file)
{
	if (!file->is_awaited || file->transfers || file->sealed_chunks)
		return;
	file->is_awaited = false;
	ledger.announce();
}

void ledger_tidy_file(struct cached_file *file)
{
	if (file->opens || file->holds || file->chunks)
		return;
	HASH_DEL(ledger.files, file);
	free(file);
}

static struct chunk *find_chunk(uint64_t node_id, uint64_t offset)
{
	struct chunk_key key;
	struct chunk *chunk;

	memset(&key, 0, sizeof(key));
	key.node_id = node_id;
	key.offset = offset;
	HASH_FIND(hh, ledger.chunks, &key, sizeof(key), chunk);
	return chunk;
}

struct chunk *ledger_add_chunk(struct cached_file *file, uint64_t offset)
{
	struct chunk *chunk = find_chunk(file->node_id, offset);

	if (chunk)
		return chunk;
	chunk = must(calloc(1, sizeof(*chunk)));
	chunk->key = (struct chunk_key){ file->node_id, offset };
	chunk->file = file;
	HASH_ADD(hh, ledger.chunks, key, sizeof(chunk->key), chunk);
	DL_APPEND2(file->chunks, chunk, file_prev, file_next);
	DL_APPEND(ledger.queues[QUEUE_PLAIN], chunk);
	ledger.chunk_count++;
	return chunk;
}

static uint64_t low_bits(uint64_t count)
{
	return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX;
}

uint64_t ledger_pages_in(uint64_t chunk_offset, uint64_t offset, uint64_t size)
{
	uint64_t start = MAX(offset, chunk_offset);
	uint64_t end = MIN(offset + size, chunk_offset + CHUNK_BYTES);

	if (start >= end)
		return 0;
	return low_bits(howmany(end - chunk_offset, ledger.page_bytes)) &
	       ~low_bits((start - chunk_offset) / ledger.page_bytes);
}

struct run ledger_first_run(const struct chunk *chunk, uint64_t pages)
{
	uint64_t run = pages & ~(pages + (pages & -pages));

	return (struct run){
		.pages = run,
		.offset = chunk->key.offset + (uint64_t)__builtin_ctzll(run) * ledger.page_bytes,
		.size = (size_t)__builtin_popcountll(run) * ledger.page_bytes,
	};
}

static void replace_pages(uint64_t *pages, uint64_t *total, uint64_t replacement)
{
	*total += (uint64_t)__builtin_popcountll(replacement) -
		  (uint64_t)__builtin_popcountll(*pages);
	*pages = replacement;
}

void ledger_set_pages(struct chunk *chunk, uint64_t plain, uint64_t sealed, uint64_t moving)
{
	chunk->file->sealed_chunks += (unsigned)(sealed != 0) - (unsigned)(chunk->sealed != 0);
	replace_pages(&chunk->plain, &ledger.plain_pages, plain);
	replace_pages(&chunk->sealed, &ledger.sealed_pages, sealed);
	replace_pages(&chunk->moving, &ledger.moving_pages, moving);
}

void ledger_enqueue(struct chunk *chunk, enum queue queue)
{
	if (chunk->queue != QUEUE_NONE)
		DL_DELETE(ledger.queues[chunk->queue], chunk);
	chunk->file->scrubs_pending +=
		(unsigned)(queue == QUEUE_DOOMED) - (unsigned)(chunk->queue == QUEUE_DOOMED);
	chunk->queue = queue;
	if (queue != QUEUE_NONE)
		DL_APPEND(ledger.queues[queue], chunk);
	if (queue == QUEUE_DOOMED)
		pthread_cond_signal(&ledger.has_work);
}

void ledger_put_first(struct chunk *chunk)
{
	DL_DELETE(ledger.queues[chunk->queue], chunk);
	DL_PREPEND(ledger.queues[chunk->queue], chunk);
}

static enum queue queue_for(const struct chunk *chunk)
{
	if (ledger.phase == PHASE_OPEN || !chunk->plain)
		return chunk->sealed ? QUEUE_SEALED : QUEUE_PLAIN;
	/* A mapping or sendfile() would hand out an open file's ciphertext as data. */
	return ledger.phase == PHASE_SHUT || chunk->file->opens ? QUEUE_DOOMED : QUEUE_PLAIN;
}

void ledger_file_away(struct chunk *chunk)
{
	struct cached_file *file = chunk->file;

	if (!file->is_forgotten && (chunk->plain || chunk->sealed)) {
		ledger_enqueue(chunk, queue_for(chunk));
		return;
	}
	ledger_set_pages(chunk, 0, 0, 0);
	ledger_enqueue(chunk, QUEUE_NONE);
	HASH_DEL(ledger.chunks, chunk);
	DL_DELETE2(file->chunks, chunk, file_prev, file_next);
	free(chunk);
	ledger.chunk_count--;
	ledger_tidy_file(file);
}
