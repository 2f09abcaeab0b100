#include "ziafs/cache/cache.h"

#include <unistd.h>
#include <utlist.h>

#include "base/thread.h"
#include "ziafs/cache/kernel.h"
#include "ziafs/cache/scrub.h"
#include "ziafs/cache/transfer.h"

enum {
	/* A scrub that makes no progress for this long may be waiting for the caller's request. */
	STALL_MS = 10,
	JANITOR_PATIENCE_MS = 1000,
};

int cache_init(const struct id *key, uint64_t limit_bytes, void (*on_progress)(void))
{
	ledger.page_bytes = (size_t)getpagesize();
	ledger.key = *key;
	ledger.limit_bytes = limit_bytes;
	ledger.announce = on_progress;
	return thread_start(scrub_janitor, NULL, "janitor");
}

static int await(struct cached_file *file)
{
	struct chunk *chunk;

	DL_FOREACH2(file->chunks, chunk, file_next)
		if (chunk->queue == QUEUE_SEALED)
			ledger_put_first(chunk);
	file->is_awaited = true;
	return -EINPROGRESS;
}

int cache_open(uint64_t node_id)
{
	struct cached_file *file;
	int err = 0;

	pthread_mutex_lock(&ledger.lock);
	file = ledger_add_file(node_id);
	if (file->sealed_chunks || file->transfers) {
		err = await(file);
	} else if (!file->opens++) {
		file->was_scrubbed = file->scrubs_pending;
		file->was_reread = false;
	}
	pthread_mutex_unlock(&ledger.lock);
	return err;
}

bool cache_close(uint64_t node_id)
{
	struct cached_file *file;
	bool is_last;

	pthread_mutex_lock(&ledger.lock);
	file = ledger_find_file(node_id);
	is_last = !--file->opens;
	ledger_tidy_file(file);
	pthread_mutex_unlock(&ledger.lock);
	return is_last;
}

/* Keeps a file's record while its chunks go. */
static struct cached_file *hold_file(uint64_t node_id)
{
	struct cached_file *file;

	pthread_mutex_lock(&ledger.lock);
	file = ledger_add_file(node_id);
	file->holds++;
	return file;
}

static void release_file(struct cached_file *file)
{
	file->holds--;
	ledger_tidy_file(file);
	pthread_mutex_unlock(&ledger.lock);
}

void cache_forget(uint64_t node_id)
{
	struct cached_file *file = hold_file(node_id);
	struct chunk *chunk, *later;

	file->is_forgotten = true;
	DL_FOREACH_SAFE2(file->chunks, chunk, later, file_next)
		if (chunk->queue != QUEUE_NONE)
			ledger_file_away(chunk);
	release_file(file);
}

static void note_plain(struct cached_file *file, uint64_t offset, uint64_t size)
{
	for (uint64_t at = offset / CHUNK_BYTES * CHUNK_BYTES; size && at < offset + size;
	     at += CHUNK_BYTES) {
		struct chunk *chunk = ledger_add_chunk(file, at);

		ledger_set_pages(chunk, chunk->plain | ledger_pages_in(at, offset, size),
				 chunk->sealed, chunk->moving);
		if (chunk->queue == QUEUE_PLAIN)
			ledger_file_away(chunk);
	}
	if (scrub_is_over_limit())
		pthread_cond_signal(&ledger.has_work);
}

bool cache_begin_push(uint64_t node_id)
{
	struct cached_file *file = hold_file(node_id);
	bool may = file->opens == 1 && !file->chunks;

	file->transfers += may;
	release_file(file);
	return may;
}

void cache_end_push(uint64_t node_id, void *data, size_t size)
{
	struct cached_file *file;

	if (size && kernel_store_pages(node_id, 0, data, size))
		kernel_drop_pages(node_id, 0, size);
	file = hold_file(node_id);
	note_plain(file, 0, size);
	file->transfers--;
	ledger_tell_waiters(file);
	release_file(file);
}

static bool touches(const struct chunk *chunk, uint64_t offset, uint64_t size)
{
	return (chunk->plain | chunk->sealed | chunk->moving) &
	       ledger_pages_in(chunk->key.offset, offset, size);
}

/*
 * may_block says that the caller's own request can hold up a scrub of this file. If the janitor
 * stalls on the file, this then returns, and the janitor goes on once the request is answered.
 */
static void scrub_by_janitor(struct cached_file *file, uint64_t offset, uint64_t size,
			     bool may_block)
{
	uint64_t limit_ms = clock_ms() + JANITOR_PATIENCE_MS;
	struct chunk *chunk;

	for (int round = 0; round < 2; round++) {
		bool was_busy = file->scrubs_running;

		DL_FOREACH2(file->chunks, chunk, file_next)
			if (touches(chunk, offset, size) && chunk->queue != QUEUE_NONE)
				ledger_enqueue(chunk, QUEUE_DOOMED);
		while (file->scrubs_pending) {
			if (thread_wait_until(&ledger.progress, &ledger.lock,
					      clock_ms() + STALL_MS))
				limit_ms = clock_ms() + JANITOR_PATIENCE_MS;
			else if ((may_block && file->scrubs_running) || clock_ms() >= limit_ms ||
				 ledger.phase != PHASE_OPEN)
				return;
		}
		/* A chunk that was being scrubbed already may have been refilled meanwhile. */
		if (!was_busy)
			break;
	}
}

void cache_before_read(uint64_t node_id)
{
	struct cached_file *file = hold_file(node_id);

	file->was_reread = file->was_scrubbed;
	release_file(file);
}

void cache_after_read(uint64_t node_id, uint64_t offset, uint64_t size)
{
	struct cached_file *file = hold_file(node_id);

	file->last_read_ms = clock_ms();
	note_plain(file, offset, size);
	release_file(file);
}

/* A writer keeps its last page locked until it is answered, if it wrote only a part of that. */
static bool may_lock_last_page(uint64_t offset, uint64_t size)
{
	return (offset + size) % ledger.page_bytes || size < ledger.page_bytes;
}

/*
 * The kernel copies a write into its cache before it tells us. If we dropped those pages in
 * between, and a READ then filled them from the disk, they lack the write: drop them again.
 */
void cache_after_write(uint64_t node_id, uint64_t offset, uint64_t size)
{
	struct cached_file *file = hold_file(node_id);

	note_plain(file, offset, size);
	if (file->was_reread && ledger.phase == PHASE_OPEN)
		scrub_by_janitor(file, offset, size, may_lock_last_page(offset, size));
	file->was_reread = false;
	file->was_scrubbed = file->scrubs_pending;
	release_file(file);
}

void cache_hold_write(uint64_t node_id, uint64_t offset, uint64_t size)
{
	struct cached_file *file = hold_file(node_id);
	uint64_t end = offset + size;

	if (size && may_lock_last_page(offset, size))
		end = (end - 1) / ledger.page_bytes * ledger.page_bytes;
	if (end > offset)
		note_plain(file, offset, end - offset);
	release_file(file);
}

void cache_after_failed_write(uint64_t node_id, uint64_t offset, uint64_t size)
{
	struct cached_file *file = hold_file(node_id);

	if (file->opens)
		note_plain(file, offset, size);
	release_file(file);
}

void cache_hold_read(uint64_t node_id, uint64_t offset, uint64_t size)
{
	struct cached_file *file = hold_file(node_id);
	struct chunk *chunk;

	DL_FOREACH2(file->chunks, chunk, file_next)
		ledger_set_pages(chunk,
				 chunk->plain & ~ledger_pages_in(chunk->key.offset, offset, size),
				 chunk->sealed, chunk->moving);
	release_file(file);
}

/* A closed file has no requests to wait for, so the caller can do the work. */
static void scrub_closed(struct cached_file *file)
{
	struct chunk *chunk = file->chunks;

	while (chunk && !file->opens && !file->transfers) {
		if (chunk->queue == QUEUE_NONE) {
			chunk = chunk->file_next;
		} else {
			scrub_chunk(chunk);
			chunk = file->chunks;
		}
	}
}

static int scrub(uint64_t node_id, uint64_t offset, uint64_t size, bool writers_are_excluded)
{
	struct cached_file *file = hold_file(node_id);
	int err = 0;

	if (!file->opens && !file->transfers)
		scrub_closed(file);
	if (file->transfers)
		err = await(file);
	else if (file->chunks)
		scrub_by_janitor(file, offset, size, true);
	if (writers_are_excluded && !file->scrubs_pending)
		file->was_scrubbed = file->was_reread = false;
	release_file(file);
	return err;
}

int cache_scrub(uint64_t node_id, uint64_t offset, uint64_t size)
{
	return scrub(node_id, offset, size, false);
}

int cache_before_cut(uint64_t node_id, uint64_t offset, uint64_t size)
{
	return scrub(node_id, offset, size, true);
}

/* Pages that the range touches: plain ones, and those that are being scrubbed. */
static void find_pages(const struct cached_file *file, uint64_t offset, uint64_t size, bool *plain,
		       bool *moving)
{
	const struct chunk *chunk;

	*plain = *moving = false;
	DL_FOREACH2(file->chunks, chunk, file_next) {
		uint64_t pages = ledger_pages_in(chunk->key.offset, offset, size);

		*plain |= (chunk->plain & pages) != 0;
		*moving |= (chunk->moving & pages) != 0;
	}
}

bool cache_is_in_the_way(uint64_t node_id, uint64_t offset, uint64_t size, bool patience)
{
	struct cached_file *file = hold_file(node_id);
	uint64_t deadline_ms = patience ? clock_ms() + STALL_MS : 0;
	bool plain = false, moving = false;

	if (file->opens)
		do
			find_pages(file, offset, size, &plain, &moving);
		while (moving && thread_wait_until(&ledger.progress, &ledger.lock, deadline_ms));
	release_file(file);
	return plain || moving;
}

static void enter_phase(enum phase phase)
{
	struct chunk *chunk, *later;

	pthread_mutex_lock(&ledger.lock);
	ledger.phase = phase;
	HASH_ITER(hh, ledger.chunks, chunk, later)
		if (chunk->queue == QUEUE_PLAIN || chunk->queue == QUEUE_SEALED)
			ledger_file_away(chunk);
	transfer_pump();
	pthread_mutex_unlock(&ledger.lock);
}

void cache_secure(void)
{
	enter_phase(PHASE_SEALING);
}

void cache_shut(void)
{
	enter_phase(PHASE_SHUT);
}

void cache_restore(void)
{
	enter_phase(PHASE_OPEN);
}

bool cache_wait_until_secure(uint64_t deadline_ms)
{
	bool is_secure;

	pthread_mutex_lock(&ledger.lock);
	do
		is_secure = !ledger.plain_pages && !ledger.moving_pages;
	while (!is_secure && thread_wait_until(&ledger.progress, &ledger.lock, deadline_ms));
	pthread_mutex_unlock(&ledger.lock);
	return is_secure;
}

bool cache_is_restored(void)
{
	bool is_restored;

	pthread_mutex_lock(&ledger.lock);
	is_restored = !ledger.sealed_pages && !transfer_is_busy();
	pthread_mutex_unlock(&ledger.lock);
	return is_restored;
}

struct cache_totals cache_totals(void)
{
	struct cache_totals totals;

	pthread_mutex_lock(&ledger.lock);
	totals.plain_bytes = (ledger.plain_pages + ledger.moving_pages) * ledger.page_bytes;
	totals.sealed_bytes = ledger.sealed_pages * ledger.page_bytes;
	pthread_mutex_unlock(&ledger.lock);
	return totals;
}
