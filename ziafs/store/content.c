#include "ziafs/store/content.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "ziafs/store/epoch.h"

enum {
	PAGES_MAX = CONTENT_IO_MAX / BLOCK_BYTES + 3,
};

/* The largest size whose stored size fits an off_t. */
#define SIZE_LIMIT ((uint64_t)INT64_MAX / PAGE_BYTES * BLOCK_BYTES - 2 * (uint64_t)PAGE_BYTES)

/* Ciphertext on its way to or from the disk. */
static _Thread_local struct page pages[PAGES_MAX];

/* A change to a file: new bytes at the positions from start to end, and its size afterwards. */
struct edit {
	const uint8_t *data;
	uint64_t start, end;
	uint64_t new_size;
	uint64_t epoch;
};

int content_load(struct content *content, uint64_t stored_size)
{
	content->first_epoch = 0;
	return ending_find(&content->end, content->fd, stored_size);
}

bool content_was_replaced(const struct content *content)
{
	struct file_key key;

	return content->end.size && pread(content->fd, &key, HEADER_BYTES, 0) == HEADER_BYTES &&
	       memcmp(&key, &content->end.key, HEADER_BYTES) != 0;
}

static int open_page(uint8_t *bytes, const struct ending *end, uint64_t number,
		     const struct page *page)
{
	struct block_note note;

	if (end->has_holes && number && block_is_hole(page)) {
		memset(bytes, 0, BLOCK_BYTES);
		return 0;
	}
	return block_open(bytes, &note, &end->key, number, page);
}

ssize_t content_read(const struct content *content, uint8_t *out, size_t size, uint64_t offset)
{
	const struct ending *file = &content->end;
	uint64_t start = offset + HEADER_BYTES, end, first = start / BLOCK_BYTES, last;
	int err;

	if (offset >= file->size || !size)
		return 0;
	size = MIN(MIN(size, (size_t)CONTENT_IO_MAX), file->size - offset);
	end = start + size;
	last = (end - 1) / BLOCK_BYTES;
	if (file->state == ENDING_DAMAGED &&
	    (offset + size == file->size || last == block_last(file->size)))
		return -EBADMSG;
	/* The first page, header and all, could be another file's: the second would not match it.
	 */
	if (file->state == ENDING_DAMAGED && !last)
		last++;
	err = block_read_pages(content->fd, pages, first, last - first + 1);
	for (uint64_t number = first; !err && number <= last; number++) {
		uint64_t from = number * BLOCK_BYTES + block_skip(number);
		uint64_t to = (number + 1) * BLOCK_BYTES;
		uint8_t bytes[BLOCK_BYTES];

		if (from >= start && to <= end) {
			err = open_page(out + (from - start), file, number, &pages[number - first]);
			continue;
		}
		err = open_page(bytes, file, number, &pages[number - first]);
		if (!err && from < end)
			memcpy(out + (MAX(from, start) - start), bytes + (MAX(from, start) - from),
			       MIN(to, end) - MAX(from, start));
	}
	return err ? err : (ssize_t)size;
}

/* Makes the page for one block after an edit. */
static int edit_block(struct page *page, const struct content *content, const struct edit *edit,
		      uint64_t number)
{
	const struct ending *file = &content->end;
	uint64_t from = number * BLOCK_BYTES + block_skip(number), to = (number + 1) * BLOCK_BYTES;
	uint64_t new_end = edit->new_size + HEADER_BYTES;
	uint64_t kept_end = MIN(MIN(file->size + HEADER_BYTES, new_end), to);
	uint64_t edit_from = MAX(from, edit->start), edit_to = MIN(to, edit->end);
	const struct block_note note = {
		.used = (unsigned)(MIN(to, new_end) - number * BLOCK_BYTES),
		.has_holes = file->has_holes,
		.epoch = edit->epoch,
	};
	uint8_t bytes[BLOCK_BYTES];
	size_t kept = 0;

	if (edit_from == from && edit_to == to)
		return block_seal(page, &file->key, number, edit->data + (from - edit->start),
				  &note);
	if (from < kept_end && (edit_from > from || edit_to < kept_end)) {
		int err = block_read_pages(content->fd, page, number, 1);

		if (!err)
			err = open_page(bytes, file, number, page);
		if (err)
			return err;
		kept = kept_end - from;
	}
	memset(bytes + kept, 0, sizeof(bytes) - kept);
	if (edit_from < edit_to)
		memcpy(bytes + (edit_from - from), edit->data + (edit_from - edit->start),
		       edit_to - edit_from);
	return block_seal(page, &file->key, number, bytes, &note);
}

static int rewrite(const struct content *content, const struct edit *edit, uint64_t first,
		   uint64_t last)
{
	for (uint64_t number = first; number <= last; number++) {
		int err = edit_block(&pages[number - first], content, edit, number);

		if (err)
			return err;
	}
	return file_pwrite(content->fd, pages, (last - first + 1) * PAGE_BYTES,
			   (off_t)(first * PAGE_BYTES));
}

static int set_stored_size(const struct content *content, uint64_t stored_size)
{
	return or_errno(ftruncate(content->fd, (off_t)stored_size));
}

/* Stores an end at size, which is at most the present size. */
static int cut(struct content *content, uint64_t size)
{
	struct edit edit = { .new_size = size };
	uint64_t last = block_last(size);
	int err = 0;

	if (size) {
		err = epoch_current(&edit.epoch);
		if (!err)
			err = rewrite(content, &edit, last, last);
		/* If the size landed first, the file would end with a block that no crash explains.
		 */
		if (!err && content->first_epoch != edit.epoch && size != content->end.size)
			err = or_errno(fdatasync(content->fd));
	}
	/* In two steps, so that the padding is zeros: a later hole may include it. */
	if (!err)
		err = set_stored_size(content, size ? (last + 1) * PAGE_BYTES : 0);
	if (!err && size)
		err = set_stored_size(content, block_stored_size(size));
	if (err)
		return err;
	content->end.size = size;
	content->end.state = ENDING_SOUND;
	content->end.has_holes &= size != 0;
	return 0;
}

static int begin_edit(struct content *content, struct edit *edit)
{
	int err = epoch_current(&edit->epoch);

	if (!err && content->end.state == ENDING_TORN)
		err = cut(content, content->end.size);
	if (!err && !content->end.size) {
		randombytes_buf(content->end.key.salt, CIPHER_SALT_BYTES);
		content->first_epoch = edit->epoch;
	}
	return err;
}

/* Applies an edit that ends at the file's new, larger size. */
static int grow(struct content *content, const struct edit *edit)
{
	uint64_t old_last = block_last(content->end.size), first = edit->start / BLOCK_BYTES;
	int err = 0;

	if (content->end.state == ENDING_DAMAGED)
		return -EBADMSG;
	if (first > old_last + 1)
		content->end.has_holes = true;
	if (first > old_last)
		err = rewrite(content, edit, old_last, old_last);
	if (!err)
		err = rewrite(content, edit, first, block_last(edit->new_size));
	if (!err)
		err = set_stored_size(content, block_stored_size(edit->new_size));
	if (!err) {
		content->end.size = edit->new_size;
	} else if (err != -EBADMSG && cut(content, content->end.size)) {
		content->end.state = ENDING_TORN;
		if (err != -ENOKEY || first > old_last)
			epoch_abandon(edit->epoch);
	}
	return err;
}

int content_write(struct content *content, const uint8_t *data, size_t size, uint64_t offset)
{
	struct edit edit = {
		.data = data,
		.start = offset + HEADER_BYTES,
		.end = offset + HEADER_BYTES + size,
		.new_size = MAX(content->end.size, offset + size),
	};
	uint64_t last = (edit.end - 1) / BLOCK_BYTES;
	int err;

	if (!size || size > CONTENT_IO_MAX)
		return size ? -EINVAL : 0;
	if (edit.new_size > SIZE_LIMIT)
		return -EFBIG;
	err = begin_edit(content, &edit);
	if (err)
		return err;
	if (edit.new_size > content->end.size)
		return grow(content, &edit);
	/* Sealing a damaged end anew would hide that the file was cut. */
	if (content->end.state == ENDING_DAMAGED && last == block_last(content->end.size))
		return -EBADMSG;
	return rewrite(content, &edit, edit.start / BLOCK_BYTES, last);
}

int content_truncate(struct content *content, uint64_t size)
{
	struct edit edit = {
		.start = size + HEADER_BYTES,
		.end = size + HEADER_BYTES,
		.new_size = size,
	};
	int err;

	if (size > SIZE_LIMIT)
		return -EFBIG;
	if (size && content->end.state == ENDING_DAMAGED &&
	    block_last(size) == block_last(content->end.size))
		return -EBADMSG;
	if (size <= content->end.size)
		return cut(content, size);
	err = begin_edit(content, &edit);
	return err ? err : grow(content, &edit);
}

static int write_zeros(struct content *content, uint64_t start, uint64_t end)
{
	static const uint8_t zeros[2 * BLOCK_BYTES];

	return content_write(content, zeros, end - start, start - HEADER_BYTES);
}

/* The last block must say that there are holes before the disk has any. */
static int allow_holes(struct content *content)
{
	struct edit edit = { .new_size = content->end.size };
	uint64_t last = block_last(content->end.size);
	int err = content->end.state == ENDING_DAMAGED ? -EBADMSG : begin_edit(content, &edit);

	if (err || content->end.has_holes)
		return err;
	content->end.has_holes = true;
	err = rewrite(content, &edit, last, last);
	if (!err)
		err = or_errno(fdatasync(content->fd));
	content->end.has_holes = !err;
	return err;
}

static int punch(struct content *content, uint64_t offset, uint64_t length)
{
	uint64_t start = offset + HEADER_BYTES;
	uint64_t end = MIN(offset + length, content->end.size) + HEADER_BYTES;
	uint64_t first = (start + BLOCK_BYTES - 1) / BLOCK_BYTES, limit = end / BLOCK_BYTES;
	int err;

	if (start >= end)
		return 0;
	if (first >= limit)
		return write_zeros(content, start, end);
	err = allow_holes(content);
	if (!err)
		err = or_errno(fallocate(content->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					 (off_t)(first * PAGE_BYTES),
					 (off_t)((limit - first) * PAGE_BYTES)));
	if (!err)
		err = write_zeros(content, start, first * BLOCK_BYTES);
	return err ? err : write_zeros(content, limit * BLOCK_BYTES, end);
}

int content_allocate(struct content *content, int mode, uint64_t offset, uint64_t length)
{
	const int zeroing = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE;
	uint64_t first = block_last(offset), end = offset + length;
	int err = 0;

	if (mode & ~(zeroing | FALLOC_FL_KEEP_SIZE))
		return -EOPNOTSUPP;
	if (mode & zeroing)
		err = punch(content, offset, length);
	if (err || (mode & FALLOC_FL_PUNCH_HOLE))
		return err;
	if (end > SIZE_LIMIT)
		return -EFBIG;
	if (!(mode & FALLOC_FL_KEEP_SIZE) && content->end.state == ENDING_TORN)
		err = cut(content, content->end.size);
	if (!err)
		err = or_errno(fallocate(content->fd, FALLOC_FL_KEEP_SIZE,
					 (off_t)(first * PAGE_BYTES),
					 (off_t)((block_last(end) + 1 - first) * PAGE_BYTES)));
	if (!err && !(mode & FALLOC_FL_KEEP_SIZE) && end > content->end.size)
		err = content_truncate(content, end);
	return err;
}

off_t content_seek(const struct content *content, uint64_t offset, int whence)
{
	const struct ending *file = &content->end;
	uint64_t page = block_last(offset), found;
	off_t stored;

	if (offset >= file->size)
		return -ENXIO;
	/* Without holes, a page of zeros is damage, and a copy must not step over it. */
	if (!file->has_holes || file->state == ENDING_DAMAGED)
		return (off_t)(whence == SEEK_DATA ? offset : file->size);
	stored = lseek(content->fd, (off_t)(page * PAGE_BYTES), whence);
	if (stored < 0)
		return -errno;
	page = ((uint64_t)stored + (whence == SEEK_HOLE ? PAGE_BYTES - 1 : 0)) / PAGE_BYTES;
	found = MAX(page * BLOCK_BYTES, offset + HEADER_BYTES) - HEADER_BYTES;
	if (found >= file->size)
		return whence == SEEK_DATA ? -ENXIO : (off_t)file->size;
	return (off_t)found;
}
