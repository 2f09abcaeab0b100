/*
 * The plaintext that the kernel has cached for this mount: what it is, and how it is kept within a
 * bound, secured and restored. See docs/locking.md.
 *
 * A call that gives -EINPROGRESS is to be repeated after the next on_progress().
 */
#pragma once

#include <stddef.h>

#include "base/util.h"
#include "proto/keys.h"

#define CACHE_WHOLE_FILE ((uint64_t)INT64_MAX)

/* Pages are sealed under a key derived from the one named. */
MUST_CHECK int cache_init(const struct id *key, uint64_t limit_bytes, void (*on_progress)(void));

/* A file cannot be opened while any of its pages is ciphertext. This hurries those along. */
MUST_CHECK int cache_open(uint64_t node_id);

/*
 * Puts a small file's contents in the kernel's cache before its only opening is answered, which
 * saves a READ. If begin says yes, other openings wait until end, which takes a size of 0 for none.
 */
bool cache_begin_push(uint64_t node_id);
void cache_end_push(uint64_t node_id, void *data, size_t size);

/* Returns whether that was the file's last opening. */
bool cache_close(uint64_t node_id);

/* The kernel has dropped the inode. */
void cache_forget(uint64_t node_id);

/* For a READ or WRITE that goes through the page cache: around the I/O, and before answering. */
void cache_before_read(uint64_t node_id);
void cache_after_read(uint64_t node_id, uint64_t offset, uint64_t size);
void cache_after_write(uint64_t node_id, uint64_t offset, uint64_t size);

/*
 * For one that waits while the keys are gone. A READ's pages are locked and empty, so no scrub
 * should wait for them. A WRITE's are in the cache already, and must not be read by others.
 */
void cache_hold_read(uint64_t node_id, uint64_t offset, uint64_t size);
void cache_hold_write(uint64_t node_id, uint64_t offset, uint64_t size);

/* For a WRITE that was refused without being tried, after the answer. */
void cache_after_failed_write(uint64_t node_id, uint64_t offset, uint64_t size);

/* Scrubs the pages of a range that are stale, or that the kernel is about to free unwiped. */
int cache_scrub(uint64_t node_id, uint64_t offset, uint64_t size);

/* The same for a truncation or a punched hole, during which the kernel lets nobody write. */
MUST_CHECK int cache_before_cut(uint64_t node_id, uint64_t offset, uint64_t size);

/*
 * Whether a request for this range may hold a lock that securing needs, and so must be served.
 * With patience, first gives a scrub in progress a moment to get past the range.
 */
bool cache_is_in_the_way(uint64_t node_id, uint64_t offset, uint64_t size, bool patience);

/* Starts to seal closed files' pages and scrub the rest. */
void cache_secure(void);

/* The keys are going: scrub whatever is not sealed yet. */
void cache_shut(void);

/* Waits until no plaintext is left, and says so, or until the deadline. */
bool cache_wait_until_secure(uint64_t deadline_ms);

void cache_restore(void);
bool cache_is_restored(void);

struct cache_totals {
	uint64_t plain_bytes, sealed_bytes;
};
struct cache_totals cache_totals(void);
