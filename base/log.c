#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "base/paths.h"

enum {
	LOG_FILE_LIMIT = 1 << 20,
};

static bool detached;
static int log_fd = -1;

/* The length of the control character (C0, DEL, or C1 in UTF-8) that text starts with, or 0. */
static int control_length(const unsigned char *text)
{
	if (text[0] == 0xc2 && text[1] >= 0x80 && text[1] < 0xa0)
		return 2;
	return text[0] < 0x20 || text[0] == 0x7f;
}

/* Returns text to free(). */
__attribute__((format(printf, 1, 0))) static char *format_text(const char *format, va_list args)
{
	char *raw, *text, *end;
	int length = vasprintf(&raw, format, args), escaping = 0;

	if (length < 0)
		abort();
	end = text = must(calloc(4 * (size_t)length + 1, 1));
	for (const unsigned char *at = (unsigned char *)raw; *at; at++) {
		if (!escaping)
			escaping = control_length(at);
		if (escaping) {
			end += snprintf(end, 5, "\\x%02x", *at);
			escaping--;
		} else {
			*end++ = (char)*at;
		}
	}
	free(raw);
	return text;
}

static void append_to_file(const char *text)
{
	time_t now = time(NULL);
	struct stat st;
	struct tm utc;
	char stamp[32];

	if (fstat(log_fd, &st) || (st.st_size > LOG_FILE_LIMIT && ftruncate(log_fd, 0)))
		return;
	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&now, &utc));
	dprintf(log_fd, "%s [%d] %s\n", stamp, getpid(), text);
}

__attribute__((format(printf, 3, 0))) static void emit(int priority, const char *prefix,
						       const char *format, va_list args)
{
	char *text = format_text(format, args);

	if (detached) {
		syslog(priority, "%s", text);
		append_to_file(text);
	} else {
		dprintf(STDERR_FILENO, "%s: %s\n", prefix, text);
	}
	free(text);
}

void log_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	emit(LOG_ERR, program_invocation_short_name, format, args);
	va_end(args);
}

void log_info(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	emit(LOG_INFO, program_invocation_short_name, format, args);
	va_end(args);
}

void log_hint(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	emit(LOG_NOTICE, "hint", format, args);
	va_end(args);
}

void log_print(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = format_text(format, args);
	va_end(args);
	puts(text);
	fflush(stdout);
	free(text);
}

void log_detach(const char *name)
{
	int null = open("/dev/null", O_RDWR);
	char file[NAME_MAX], path[PATH_MAX];

	snprintf(file, sizeof(file), "%s.log", name);
	if (!paths_get(path, PATHS_STATE, file))
		log_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	openlog(name, LOG_PID, LOG_DAEMON);
	detached = true;
	for (int fd = STDIN_FILENO; null >= 0 && fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	if (null > STDERR_FILENO)
		close(null);
}
