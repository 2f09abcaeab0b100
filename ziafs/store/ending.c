#include "ziafs/store/ending.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ziafs/store/epoch.h"

enum {
	IS_HOLE = 1,
};

static int inspect_page(struct block_note *note, const struct file_key *key, uint64_t number,
			const struct page *page)
{
	uint8_t bytes[BLOCK_BYTES];

	return block_is_hole(page) ? IS_HOLE : block_open(bytes, note, key, number, page);
}

/* Returns 0, IS_HOLE or an error. */
static int inspect(struct block_note *note, int fd, const struct file_key *key, uint64_t number)
{
	struct page page;
	int err = block_read_pages(fd, &page, number, 1);

	return err ? err : inspect_page(note, key, number, &page);
}

/* Given that this page is a hole, the first of the unallocated pages that lead up to it. */
static uint64_t hole_start(int fd, uint64_t number)
{
	uint64_t low = 1, high = number;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		off_t data = lseek(fd, (off_t)(middle * PAGE_BYTES), SEEK_DATA);

		if (data < 0 ? errno == ENXIO : (uint64_t)data >= number * PAGE_BYTES)
			high = middle;
		else
			low = middle + 1;
	}
	return high;
}

struct candidate {
	uint64_t number;
	struct block_note note;
};

/* Walks back over what a crash may have touched, for the block that the file now ends with. */
static int find_last_block(struct candidate *end, bool *has_holes, int fd,
			   const struct file_key *key, uint64_t pages)
{
	bool found = false, after_gap = false;

	for (uint64_t number = pages; number--;) {
		struct block_note note = { 0 };
		int result = inspect(&note, fd, key, number);

		if (result == IS_HOLE) {
			after_gap = true;
			number = number ? hole_start(fd, number) : 0;
			continue;
		}
		if (result == -EBADMSG && found)
			break;
		if (result < 0)
			return result;
		if (!found)
			*has_holes = note.has_holes;
		if (!found || note.used < BLOCK_BYTES || (after_gap && !*has_holes))
			*end = (struct candidate){ number, note };
		found = true;
		after_gap = false;
		if (!epoch_is_unclean(note.epoch))
			break;
	}
	return found ? 0 : -EBADMSG;
}

static int recover(struct ending *ending, int fd, uint64_t stored_size)
{
	struct candidate end = { 0 };
	uint64_t size;
	int err = find_last_block(&end, &ending->has_holes, fd, &ending->key,
				  stored_size / PAGE_BYTES);

	if (err)
		return err;
	size = end.number * BLOCK_BYTES + end.note.used - HEADER_BYTES;
	if (!epoch_is_unclean(end.note.epoch) &&
	    (end.note.used == BLOCK_BYTES || block_stored_size(size) > stored_size))
		return -EBADMSG;
	ending->size = size;
	ending->state = ENDING_TORN;
	return 0;
}

/* A damaged last block should not take the file's holes with it, so ask the first. */
static int give_up(struct ending *ending, const struct page *first)
{
	struct block_note note;

	if (!inspect_page(&note, &ending->key, 0, first))
		ending->has_holes |= note.has_holes;
	ending->state = ENDING_DAMAGED;
	return 0;
}

/* With no header, no block can tell its epoch, so go by the file's times. */
static bool was_written_before_a_crash(int fd)
{
	struct stat st;

	return epoch_any_unclean() && !fstat(fd, &st) &&
	       (epoch_was_unclean_at(st.st_ctime) || epoch_was_unclean_at(st.st_mtime));
}

int ending_find(struct ending *ending, int fd, uint64_t stored_size)
{
	uint64_t pages = stored_size / PAGE_BYTES;
	struct block_note note;
	struct page first;
	bool agrees;
	int result;

	*ending = (struct ending){ .size = block_plain_size(stored_size) };
	if (!stored_size)
		return 0;
	result = block_read_pages(fd, &first, 0, 1);
	if (result && result != -EBADMSG)
		return result;
	if (result || block_is_hole(&first)) {
		if (!was_written_before_a_crash(fd))
			return -EBADMSG;
		*ending = (struct ending){ .state = ENDING_TORN };
		return 0;
	}
	memcpy(&ending->key, first.sealed, HEADER_BYTES);
	result = pages == 1 ? inspect_page(&note, &ending->key, 0, &first)
			    : inspect(&note, fd, &ending->key, pages - 1);
	if (result < 0 && result != -EBADMSG)
		return result;
	ending->has_holes = !result && note.has_holes;
	agrees = !result && note.used < BLOCK_BYTES && note.used == stored_size % PAGE_BYTES &&
		 block_stored_size(ending->size) == stored_size;
	if (agrees && !epoch_is_unclean(note.epoch))
		return 0;
	result = agrees || epoch_any_unclean() ? recover(ending, fd, stored_size) : -EBADMSG;
	return result == -EBADMSG ? give_up(ending, &first) : result;
}
