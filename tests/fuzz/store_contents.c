/*
 * Headers and ends. No fuzzer can forge a block, so the input is a recipe for a file: pages that
 * are authentic but say anything, holes, and damage. Whatever can be read of it must be right.
 */
#include <endian.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "tests/fuzz/scratch_store.h"
#include "ziafs/store/content.h"

enum {
	PAGES_MAX = 8,
	CLEAN_EPOCH = 1,
	UNCLEAN_EPOCH = 2,
};

enum {
	IS_HOLE = 1,
	IS_FULL = 2,
	IS_UNCLEAN = 4,
	SAYS_HOLES = 8,
	IS_DAMAGED = 16,
	/* Of the whole file. */
	HAD_CRASH = 1,
	PADDING_AGREES = 2,
};

struct __attribute__((packed)) recipe {
	uint8_t flags;
	uint16_t padding;
	struct __attribute__((packed)) {
		uint8_t flags;
		uint16_t used, damage;
	} pages[PAGES_MAX];
};

/* Returns the stored size, and sets what each position should read as. */
static uint64_t build(int fd, uint8_t *expected, const struct recipe *recipe, size_t count)
{
	const struct file_key key = { .key_id = known_key };
	unsigned padding = recipe->padding % PAGE_BYTES;

	for (size_t number = 0; number < count; number++) {
		const uint8_t flags = recipe->pages[number].flags;
		const struct block_note note = {
			.used = flags & IS_FULL ? BLOCK_BYTES : recipe->pages[number].used % 0x8000,
			.has_holes = flags & SAYS_HOLES,
			.epoch = flags & IS_UNCLEAN ? UNCLEAN_EPOCH : CLEAN_EPOCH,
		};
		uint8_t *block = expected + number * BLOCK_BYTES;
		struct page page;

		if (flags & IS_HOLE)
			continue;
		memset(block, (int)number + 1, MIN(note.used, (unsigned)BLOCK_BYTES));
		FUZZ_CHECK(!block_seal(&page, &key, number, block + block_skip(number), &note));
		if (flags & IS_DAMAGED)
			((uint8_t *)&page)[recipe->pages[number].damage % PAGE_BYTES] ^= 1;
		FUZZ_CHECK(!file_pwrite(fd, &page, sizeof(page), (off_t)(number * PAGE_BYTES)));
		if (recipe->flags & PADDING_AGREES)
			padding = note.used % PAGE_BYTES;
	}
	FUZZ_CHECK(!ftruncate(fd, (off_t)(count * PAGE_BYTES + padding)));
	return count * PAGE_BYTES + padding;
}

static void read_all(const struct content *content, const uint8_t *expected)
{
	uint8_t piece[3000];

	for (uint64_t at = 0; at < content->end.size; at += sizeof(piece)) {
		ssize_t size = content_read(content, piece, sizeof(piece), at);

		if (size < 0)
			continue;
		FUZZ_CHECK((uint64_t)size == MIN(sizeof(piece), content->end.size - at));
		FUZZ_CHECK(!memcmp(piece, expected + HEADER_BYTES + at, (size_t)size));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct content content = { .fd = memfd_create("stored", 0) };
	uint8_t expected[(PAGES_MAX + 1) * BLOCK_BYTES] = { 0 };
	uint64_t stored_size, listed = htole64(UNCLEAN_EPOCH);
	struct recipe recipe = { 0 };

	size = MIN(size, sizeof(recipe));
	memcpy(&recipe, data, size);
	put_file(STORE_META "/writers/other", &listed,
		 recipe.flags & HAD_CRASH ? sizeof(listed) : 0);
	FUZZ_CHECK(epoch_any_unclean() == (recipe.flags & HAD_CRASH));
	stored_size = build(content.fd, expected, &recipe, size / sizeof(recipe.pages[0]));
	if (!content_load(&content, stored_size)) {
		if (content.end.state == ENDING_SOUND)
			FUZZ_CHECK(block_stored_size(content.end.size) == stored_size);
		FUZZ_CHECK(content.end.state != ENDING_TORN || (recipe.flags & HAD_CRASH));
		FUZZ_CHECK(content.end.size <= stored_size);
		read_all(&content, expected);
	}
	close(content.fd);
	return 0;
}
