#include "ziafs/store/block.h"

#include <endian.h>
#include <string.h>

#include "base/file.h"

enum {
	HOLES_FLAG = 0x8000,
};

_Static_assert(sizeof(struct page) == PAGE_BYTES, "a page has no padding");

uint64_t block_stored_size(uint64_t size)
{
	if (!size)
		return 0;
	return (block_last(size) + 1) * PAGE_BYTES + (size + HEADER_BYTES) % BLOCK_BYTES;
}

uint64_t block_plain_size(uint64_t stored_size)
{
	uint64_t pages = stored_size / PAGE_BYTES, used = stored_size % PAGE_BYTES, end;

	if (!pages)
		return stored_size != 0;
	end = (pages - 1) * BLOCK_BYTES + (used < BLOCK_BYTES ? used : BLOCK_BYTES - 1);
	return end > HEADER_BYTES ? end - HEADER_BYTES : 1;
}

bool block_is_hole(const struct page *page)
{
	static const struct page zeros;

	return !memcmp(page, &zeros, sizeof(zeros));
}

int block_seal(struct page *page, const struct file_key *key, uint64_t number, const uint8_t *bytes,
	       const struct block_note *note)
{
	uint64_t packed =
		htole64(note->epoch << 16 | (note->has_holes ? HOLES_FLAG : 0) | note->used);
	size_t skip = block_skip(number);

	memcpy(page->sealed, key, skip);
	return cipher_seal_block(page->sealed + skip, &page->trailer, key, number, bytes,
				 BLOCK_BYTES - skip, (const uint8_t *)&packed);
}

int block_open(uint8_t *bytes, struct block_note *note, const struct file_key *key, uint64_t number,
	       const struct page *page)
{
	size_t skip = block_skip(number);
	uint64_t packed;
	int err = cipher_open_block(bytes, BLOCK_BYTES - skip, (uint8_t *)&packed, key, number,
				    page->sealed + skip, &page->trailer);

	if (err)
		return err;
	packed = le64toh(packed);
	*note = (struct block_note){
		.used = packed & (HOLES_FLAG - 1),
		.has_holes = packed & HOLES_FLAG,
		.epoch = packed >> 16,
	};
	return note->used >= skip && note->used <= BLOCK_BYTES ? 0 : -EBADMSG;
}

int block_read_pages(int fd, struct page *pages, uint64_t first, size_t count)
{
	ssize_t size = file_pread(fd, pages, count * PAGE_BYTES, (off_t)(first * PAGE_BYTES));

	if (size < 0)
		return (int)size;
	return (size_t)size == count * PAGE_BYTES ? 0 : -EBADMSG;
}
