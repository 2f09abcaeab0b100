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
	MESSAGE_BYTES = 2048,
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

__attribute__((format(printf, 2, 0))) static void format_text(char out[MESSAGE_BYTES],
							      const char *format, va_list args)
{
	unsigned char raw[MESSAGE_BYTES];
	int used = 0, escaping = 0;

	vsnprintf((char *)raw, sizeof(raw), format, args);
	for (const unsigned char *at = raw; *at && used < MESSAGE_BYTES - 5; at++) {
		if (!escaping)
			escaping = control_length(at);
		if (escaping) {
			used += snprintf(out + used, 5, "\\x%02x", *at);
			escaping--;
		} else {
			out[used++] = (char)*at;
		}
	}
	out[used] = '\0';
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
	char text[MESSAGE_BYTES];

	format_text(text, format, args);
	if (detached) {
		syslog(priority, "%s", text);
		append_to_file(text);
	} else {
		dprintf(STDERR_FILENO, "%s: %s\n", prefix, text);
	}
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
	char text[MESSAGE_BYTES];
	va_list args;

	va_start(args, format);
	format_text(text, format, args);
	va_end(args);
	puts(text);
	fflush(stdout);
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
