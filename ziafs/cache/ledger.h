/*
 * Private to cache/: the record of which pages the kernel may hold, in chunks of up to 64 pages.
 * Everything here is used with ledger.lock held.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <uthash.h>

#include "ziafs/store/cipher.h"

enum {
	CHUNK_BYTES = 256 << 10,
};

/* What is to happen to a chunk next. */
enum queue {
	QUEUE_PLAIN,  /* least recently filled first */
	QUEUE_SEALED, /* to be restored */
	QUEUE_DOOMED, /* for the janitor to scrub */
	QUEUE_NONE,   /* a thread is at work on it */
};

struct chunk {
	struct chunk_key {
		uint64_t node_id, offset;
	} key;
	struct cached_file *file;
	/* One bit a page. "moving" pages are being scrubbed, sealed or restored. */
	uint64_t plain, sealed, moving;
	uint8_t salt[CIPHER_SALT_BYTES];
	enum queue queue;
	bool is_sealing;
	struct chunk *prev, *next, *file_prev, *file_next;
	UT_hash_handle hh;
};

struct cached_file {
	uint64_t node_id;
	unsigned opens, holds;
	unsigned sealed_chunks, transfers, scrubs_pending, scrubs_running;
	uint64_t last_read_ms;
	/* See cache_after_write(). */
	bool was_scrubbed, was_reread;
	bool is_awaited, is_forgotten;
	struct chunk *chunks;
	UT_hash_handle hh;
};

enum phase {
	PHASE_OPEN,
	PHASE_SEALING,
	PHASE_SHUT, /* no keys: whatever turns up is scrubbed */
};

extern struct ledger {
	pthread_mutex_t lock;
	pthread_cond_t progress, has_work;
	enum phase phase;
	size_t page_bytes;
	struct cached_file *files;
	struct chunk *chunks, *queues[QUEUE_NONE];
	uint64_t chunk_count, plain_pages, sealed_pages, moving_pages;
	uint64_t limit_bytes;
	struct id key;
	void (*announce)(void);
} ledger;

struct cached_file *ledger_find_file(uint64_t node_id);
struct cached_file *ledger_add_file(uint64_t node_id);

/* Announces it if someone waits for the file, and it has no ciphertext left. */
void ledger_tell_waiters(struct cached_file *file);

/* Frees the file's record if nothing is left in it. */
void ledger_tidy_file(struct cached_file *file);

struct chunk *ledger_add_chunk(struct cached_file *file, uint64_t offset);

/* The pages of the chunk at chunk_offset that a range touches. */
uint64_t ledger_pages_in(uint64_t chunk_offset, uint64_t offset, uint64_t size);

/* Consecutive pages of a chunk. */
struct run {
	uint64_t pages, offset;
	size_t size;
};
struct run ledger_first_run(const struct chunk *chunk, uint64_t pages);

void ledger_set_pages(struct chunk *chunk, uint64_t plain, uint64_t sealed, uint64_t moving);
void ledger_enqueue(struct chunk *chunk, enum queue queue);
void ledger_put_first(struct chunk *chunk);

/* Puts a chunk in the queue that its pages call for, or frees it, and perhaps its file. */
void ledger_file_away(struct chunk *chunk);
