#include "fsck/contents.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/secret.h"
#include "fsck/keep.h"
#include "fsck/report.h"
#include "ziafs/store/content.h"
#include "ziafs/store/lower.h"

enum {
	CHUNK_PAGES = 64,
};

/* The blocks from first up to limit. A sparse range takes no room on the disk. */
struct range {
	uint64_t first, limit;
	bool is_sparse;
};

struct survey {
	int fd;
	uint64_t stored_size, pages;
	struct ending end;
	bool header_was_wrong, is_cut;
	struct range *bad;
	size_t bad_count;
	/* One more than the number of the last good block, and its count of bytes. */
	uint64_t good_limit;
	unsigned last_used;
};

static int read_header(int fd, struct file_key *header)
{
	return file_pread(fd, header, sizeof(*header), 0) == sizeof(*header) ? 0 : -EBADMSG;
}

int contents_key(int dir_fd, const char *name, struct id *key)
{
	int fd = lower_open(dir_fd, name, O_RDONLY), err;
	struct file_key header;

	if (fd < 0)
		return fd;
	err = read_header(fd, &header);
	close(fd);
	if (!err)
		*key = header.key_id;
	return err;
}

static bool opens(struct block_note *note, const struct file_key *key, uint64_t number,
		  const struct page *page)
{
	static uint8_t *plain;

	if (!plain)
		plain = must(secret_alloc(BLOCK_BYTES));
	return !block_open(plain, note, key, number, page);
}

/* Pages from both ends of a file, to try a header on. */
struct samples {
	struct page pages[3];
	uint64_t numbers[3];
	size_t count;
};

static bool fits(const struct samples *samples, const struct file_key *key)
{
	struct block_note note;

	for (size_t i = 0; i < samples->count; i++)
		if (opens(&note, key, samples->numbers[i], &samples->pages[i]))
			return true;
	return false;
}

/* A wrong header spoils every block, so try the directory's keys, and each bit the other way. */
static bool guess_header(struct survey *survey, const struct directory *directory)
{
	const uint64_t numbers[] = { 0, 1, survey->pages - 1 };
	struct samples samples = { .count = 0 };
	struct file_key key;

	for (size_t i = 0; i < MIN(COUNT_OF(numbers), survey->pages); i++)
		if (!block_read_pages(survey->fd, &samples.pages[samples.count], numbers[i], 1))
			samples.numbers[samples.count++] = numbers[i];
	if (fits(&samples, &survey->end.key))
		return false;
	for (size_t i = 0; i < 8 * sizeof(key) + directory->key_count; i++) {
		key = survey->end.key;
		if (i < 8 * sizeof(key))
			((uint8_t *)&key)[i / 8] ^= 1 << i % 8;
		else
			key.key_id = directory->keys[i - 8 * sizeof(key)];
		if (fits(&samples, &key)) {
			survey->end.key = key;
			return true;
		}
	}
	return false;
}

static void add_bad(struct survey *survey, struct range range)
{
	struct range *last = survey->bad_count ? &survey->bad[survey->bad_count - 1] : NULL;

	if (last && last->limit == range.first && last->is_sparse == range.is_sparse) {
		last->limit = range.limit;
		return;
	}
	survey->bad = must(reallocarray(survey->bad, survey->bad_count + 1, sizeof(range)));
	survey->bad[survey->bad_count++] = range;
}

static bool may_be_hole(const struct survey *survey, uint64_t number)
{
	return number && number + 1 < survey->pages;
}

/* Steps over unallocated pages, and returns the number of the next page to read. */
static uint64_t skip_holes(struct survey *survey, uint64_t number, uint64_t limit)
{
	off_t data = lseek(survey->fd, (off_t)(number * PAGE_BYTES), SEEK_DATA);
	uint64_t next = data >= 0 ? (uint64_t)data / PAGE_BYTES : errno == ENXIO ? limit : number;

	next = MIN(MIN(next, limit), survey->pages - 1);
	if (next <= number)
		return number;
	if (!survey->end.has_holes)
		add_bad(survey, (struct range){ number, next, true });
	return next;
}

/* A NULL page is one that the disk cannot read. */
static void survey_page(struct survey *survey, uint64_t number, const struct page *page)
{
	struct block_note note;

	if (page && survey->end.has_holes && may_be_hole(survey, number) && block_is_hole(page))
		return;
	if (page && opens(&note, &survey->end.key, number, page)) {
		survey->good_limit = number + 1;
		survey->last_used = note.used;
	} else {
		add_bad(survey, (struct range){ number, number + 1, false });
	}
}

static void survey_pages(struct survey *survey, uint64_t limit)
{
	static struct page pages[CHUNK_PAGES];

	for (uint64_t number = 0; number < limit;) {
		size_t count = MIN(limit - number, (uint64_t)CHUNK_PAGES), done = 0;
		bool is_read = !block_read_pages(survey->fd, pages, number, count);

		while (done < count) {
			struct page *page = &pages[done];
			uint64_t next = number;

			if (!is_read && block_read_pages(survey->fd, page, number, 1))
				page = NULL;
			if (page && may_be_hole(survey, number) && block_is_hole(page))
				next = skip_holes(survey, number, limit);
			if (next == number)
				survey_page(survey, next++, page);
			done += MIN(next - number, count - done);
			number = next;
		}
		report_advance(0, count * PAGE_BYTES);
	}
}

/* The plain offset at which a block starts. */
static uint64_t offset_of(uint64_t number)
{
	return number * BLOCK_BYTES + block_skip(number) - HEADER_BYTES;
}

/* Trusts the last good block over the stored size. */
static void choose_size(struct survey *survey)
{
	survey->is_cut = survey->good_limit == survey->pages &&
			 (!survey->pages || survey->last_used == BLOCK_BYTES);
	if (survey->good_limit && survey->last_used < BLOCK_BYTES)
		survey->end.size =
			(survey->good_limit - 1) * BLOCK_BYTES + survey->last_used - HEADER_BYTES;
	else if (survey->is_cut)
		survey->end.size = offset_of(survey->pages);
	else
		survey->end.size = block_plain_size(survey->stored_size);
}

static int take_survey(struct survey *survey, const struct directory *directory)
{
	struct ending *end = &survey->end;
	int err = ending_find(end, survey->fd, survey->stored_size);

	if (err && err != -EBADMSG && err != -ENOKEY && err != -EIO)
		return err;
	if (err || end->state == ENDING_DAMAGED) {
		end->state = ENDING_DAMAGED;
		if (!read_header(survey->fd, &end->key))
			survey->header_was_wrong = guess_header(survey, directory);
	}
	if (survey->header_was_wrong) {
		struct block_note note;
		struct page last;

		end->has_holes = !block_read_pages(survey->fd, &last, survey->pages - 1, 1) &&
				 opens(&note, &end->key, survey->pages - 1, &last) &&
				 note.has_holes;
	}
	if (end->state != ENDING_TORN)
		survey_pages(survey, survey->pages);
	else if (end->size)
		survey_pages(survey, block_last(end->size - 1) + 1);
	if (end->state == ENDING_DAMAGED)
		choose_size(survey);
	return 0;
}

static void report_losses(const struct survey *survey)
{
	const uint64_t size = survey->end.size;

	if (survey->header_was_wrong)
		report_detail("its header is damaged, and can be put right");
	if (survey->good_limit == 1 && survey->pages > 1)
		report_detail("only its first block is good, and that could be another file's");
	for (size_t i = 0; i < survey->bad_count; i++) {
		uint64_t from = offset_of(survey->bad[i].first), to;

		while (i + 1 < survey->bad_count &&
		       survey->bad[i + 1].first == survey->bad[i].limit)
			i++;
		to = MIN(offset_of(survey->bad[i].limit), size);
		if (from < to)
			report_detail("lost: bytes %" PRIu64 " to %" PRIu64, from, to - 1);
	}
	if (survey->is_cut)
		report_detail("lost: all from byte %" PRIu64 " on, since it was cut short", size);
	else if (survey->end.state == ENDING_DAMAGED && !survey->header_was_wrong)
		report_detail("its end is damaged; its size is taken to be %" PRIu64, size);
}

/* Writing a whole block does not read the old one. */
static int zero_blocks(struct content *content, const struct range *range)
{
	static const uint8_t zeros[CHUNK_PAGES * BLOCK_BYTES];
	int err = 0;

	for (uint64_t number = range->first; !err && number < range->limit; number += CHUNK_PAGES) {
		uint64_t from = offset_of(number);
		uint64_t to =
			MIN(offset_of(MIN(number + CHUNK_PAGES, range->limit)), content->end.size);

		if (from < to)
			err = content_write(content, zeros, to - from, from);
	}
	return err;
}

/* The end comes last, so that a file that is half done still shows as damaged. */
static int rewrite(struct content *content, const struct survey *survey)
{
	int err = 0;

	content->end.state = ENDING_SOUND;
	for (size_t i = 0; i < survey->bad_count; i++)
		content->end.has_holes |= survey->bad[i].is_sparse &&
					  offset_of(survey->bad[i].first) < content->end.size;
	if (survey->header_was_wrong)
		err = file_pwrite(content->fd, &content->end.key, HEADER_BYTES, 0);
	for (size_t i = 0; !err && i < survey->bad_count; i++)
		if (!survey->bad[i].is_sparse)
			err = zero_blocks(content, &survey->bad[i]);
	return err ? err : content_truncate(content, content->end.size);
}

static int salvage(const struct survey *survey, struct keyfiles *keyfiles)
{
	struct content content = { .end = survey->end };
	int err = keep_copy(survey->fd);
	struct stat before;

	if (!err && !survey->good_limit && content.end.size) {
		err = keyfiles_need_key(keyfiles, &content.end.key.key_id);
		randombytes_buf(content.end.key.salt, sizeof(content.end.key.salt));
	}
	content.fd = err ? err : lower_open(survey->fd, "", O_RDWR);
	if (content.fd < 0)
		return content.fd;
	walk_begin_edit(content.fd, &before);
	err = rewrite(&content, survey);
	walk_end_edit(content.fd, &before);
	close(content.fd);
	return err;
}

/* Most files that were written just before a crash are whole. */
static bool is_torn(const struct survey *survey)
{
	return survey->end.state == ENDING_TORN &&
	       (survey->good_limit != survey->pages ||
		block_stored_size(survey->end.size) != survey->stored_size);
}

bool contents_check(struct keyfiles *keyfiles, int fd, const struct stat *st)
{
	struct survey survey = { .fd = fd,
				 .stored_size = (uint64_t)st->st_size,
				 .pages = (uint64_t)st->st_size / PAGE_BYTES };
	int err = take_survey(&survey, &keyfiles->directory);
	bool is_damaged = survey.bad_count || survey.end.state == ENDING_DAMAGED;

	if (err) {
		report_failure(err);
	} else if (is_damaged) {
		bool repair =
			report_fault(survey.good_limit ? "its contents are damaged"
						       : "none of its contents can be decrypted");

		report_losses(&survey);
		if (repair)
			report_repair(salvage(&survey, keyfiles), "any lost bytes are now zeros");
	} else if (is_torn(&survey) &&
		   report_note("a crash tore its end; its size is %" PRIu64, survey.end.size)) {
		report_repair(salvage(&survey, keyfiles), "that end is stored");
	}
	free(survey.bad);
	return !err && !is_damaged;
}
