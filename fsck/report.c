#include "fsck/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>
#include <utarray.h>
#include <utstring.h>

#include "base/log.h"

enum {
	PROGRESS_MS = 200,
	FINDING_BYTES = 512,
};

/* The lengths of both paths before a step was added. */
struct mark {
	size_t plain, stored;
};

static struct {
	bool repairing, last_was_fault, repair_failed;
	UT_string plain, stored;
	UT_array marks;
	uint64_t faults, repaired, notes;
	uint64_t expected, entries, bytes;
	bool has_terminal, shows_progress;
	uint64_t next_progress_ms;
} self;

void report_begin(bool repairing)
{
	static const UT_icd marks = { .sz = sizeof(struct mark) };

	self.repairing = repairing;
	self.has_terminal = isatty(STDERR_FILENO);
	utstring_init(&self.plain);
	utstring_init(&self.stored);
	utarray_init(&self.marks, &marks);
}

void report_forbid_repairs(void)
{
	self.repairing = false;
}

static void add_step(UT_string *path, const char *name)
{
	if (utstring_len(path))
		utstring_bincpy(path, "/", 1);
	utstring_bincpy(path, name, strlen(name));
}

void report_enter(const char *plain, const char *stored)
{
	struct mark mark = { utstring_len(&self.plain), utstring_len(&self.stored) };

	utarray_push_back(&self.marks, &mark);
	if (plain)
		add_step(&self.plain, plain);
	add_step(&self.stored, stored);
}

void report_leave(void)
{
	const struct mark *mark = must(utarray_back(&self.marks));

	self.plain.d[self.plain.i = mark->plain] = '\0';
	self.stored.d[self.stored.i = mark->stored] = '\0';
	utarray_pop_back(&self.marks);
}

const char *report_stored_path(void)
{
	return utstring_len(&self.stored) ? utstring_body(&self.stored) : ".";
}

static void clear_progress(void)
{
	if (self.shows_progress)
		dprintf(STDERR_FILENO, "\r\033[K");
	self.shows_progress = false;
}

__attribute__((format(printf, 2, 0))) static void tell(bool is_fault, const char *format,
						       va_list args)
{
	char text[FINDING_BYTES];

	vsnprintf(text, sizeof(text), format, args);
	clear_progress();
	log_print("%s: /%s: %s", is_fault ? "fault" : "note", utstring_body(&self.plain), text);
	log_print("  stored: %s", report_stored_path());
	self.last_was_fault = is_fault;
	self.faults += is_fault;
	self.notes += !is_fault;
}

bool report_fault(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	tell(true, format, args);
	va_end(args);
	return self.repairing;
}

bool report_note(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	tell(false, format, args);
	va_end(args);
	return self.repairing;
}

void report_failure(int err)
{
	if (err && err != -ENOENT)
		report_fault("cannot be checked: %s", strerror(-err));
}

__attribute__((format(printf, 2, 0))) static void add_line(const char *label, const char *format,
							   va_list args)
{
	char text[FINDING_BYTES];

	vsnprintf(text, sizeof(text), format, args);
	clear_progress();
	log_print("  %s%s", label, text);
}

void report_detail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add_line("", format, args);
	va_end(args);
}

void report_repair(int err, const char *format, ...)
{
	va_list args;

	if (err) {
		report_detail("not repaired: %s", strerror(-err));
		self.repair_failed = true;
		return;
	}
	va_start(args, format);
	add_line("repaired: ", format, args);
	va_end(args);
	self.repaired += self.last_was_fault;
}

void report_expect(size_t entries)
{
	self.expected += entries;
	report_advance(0, 0);
}

void report_advance(size_t entries, uint64_t bytes)
{
	self.entries += entries;
	self.bytes += bytes;
	if (!self.has_terminal || clock_ms() < self.next_progress_ms)
		return;
	self.next_progress_ms = clock_ms() + PROGRESS_MS;
	self.shows_progress = true;
	dprintf(STDERR_FILENO,
		"\rchecked %" PRIu64 " of %" PRIu64 " entries, %" PRIu64 " MiB\033[K", self.entries,
		self.expected, self.bytes >> 20);
}

bool report_has_trouble(void)
{
	return self.faults > self.repaired || self.repair_failed;
}

void report_end(void)
{
	clear_progress();
	log_print("entries: %" PRIu64 ", MiB read: %" PRIu64 ", notes: %" PRIu64
		  ", faults: %" PRIu64 ", repaired: %" PRIu64,
		  self.entries, self.bytes >> 20, self.notes, self.faults, self.repaired);
}
