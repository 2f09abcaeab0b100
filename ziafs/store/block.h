/*
 * One block of a file, and the arithmetic between plain and stored sizes. A "position" is a plain
 * offset plus the header's length. See docs/disk-format.md.
 */
#pragma once

#include <sys/types.h>

#include "ziafs/store/cipher.h"

enum {
	PAGE_BYTES = 4096,
	BLOCK_BYTES = PAGE_BYTES - 8 - sizeof(struct block_trailer),
	HEADER_BYTES = sizeof(struct file_key),
};

struct page {
	uint8_t sealed[BLOCK_BYTES + 8];
	struct block_trailer trailer;
};

struct block_note {
	unsigned used;
	bool has_holes;
	uint64_t epoch;
};

/* How many of a block's bytes the header takes. */
static inline size_t block_skip(uint64_t number)
{
	return number ? 0 : HEADER_BYTES;
}

/* The number of the last block of a file that is not empty. */
static inline uint64_t block_last(uint64_t size)
{
	return (size + HEADER_BYTES) / BLOCK_BYTES;
}

uint64_t block_stored_size(uint64_t size);

/* A stored size that no file has still gives a size above zero, so that a read finds the fault. */
uint64_t block_plain_size(uint64_t stored_size);

bool block_is_hole(const struct page *page);

/* bytes is the block without its header: BLOCK_BYTES - block_skip(number) long. */
MUST_CHECK int block_seal(struct page *page, const struct file_key *key, uint64_t number,
			  const uint8_t *bytes, const struct block_note *note);
MUST_CHECK int block_open(uint8_t *bytes, struct block_note *note, const struct file_key *key,
			  uint64_t number, const struct page *page);

/* Reads pages. Those past the end of the file give -EBADMSG. */
MUST_CHECK int block_read_pages(int fd, struct page *pages, uint64_t first, size_t count);
