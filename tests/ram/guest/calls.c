/*
 * Makes the file system calls that its input names, one a line, and answers each with a number:
 * the result, or a negative errno. Marker text exists in this process only during a call, and
 * is built and compared a byte at a time so that it never enters a vector register.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
	RECORD = 16,
	ARGUMENTS = 4,
	WORDS = ARGUMENTS + 3,
	MAPS = 64,
	BUFFER_BYTES = 128 << 10,
};

static const char prefix[] = "~ZIA~";
static char buffer[BUFFER_BYTES], texts[2][PATH_MAX];
static char *maps[MAPS];
static long map_count;

/* Contents are records of 16 bytes: the prefix, the case, '~', and the record's number. */
static char marker_byte(long which, long offset)
{
	static const char hex[] = "0123456789abcdef";
	long column = offset % RECORD;

	if (column < 5)
		return prefix[column];
	if (column < 7)
		return hex[which >> 4 * (6 - column) & 15];
	if (column == 7)
		return '~';
	return hex[offset / RECORD >> 4 * (15 - column) & 15];
}

static long fill(volatile char *to, long which, long offset, long length)
{
	for (long i = 0; i < length; i++)
		to[i] = marker_byte(which, offset + i);
	return length;
}

/* How many bytes are right, up to the first that is wrong. */
static long compare(const volatile char *from, long which, long offset, long length)
{
	long i = 0;

	while (i < length && from[i] == marker_byte(which, offset + i))
		i++;
	return length < 0 ? length : i;
}

/* In a name, '%' stands for the prefix. */
static const char *expand(int slot, const char *word)
{
	volatile char *to = texts[slot];

	for (; *word; word++)
		if (*word == '%')
			to += fill(to, 0, 0, sizeof(prefix) - 1);
		else
			*to++ = *word;
	*to = 0;
	return texts[slot];
}

static long put(int fd, long which, long offset, long length)
{
	return pwrite(fd, buffer, fill(buffer, which, offset, length), offset);
}

static long get(int fd, long which, long offset, long length)
{
	return compare(buffer, which, offset, pread(fd, buffer, length, offset));
}

static long map(int fd, long length, int flags)
{
	if (map_count == MAPS)
		abort();
	maps[map_count] = mmap(NULL, length, PROT_READ | PROT_WRITE, flags, fd, 0);
	return maps[map_count] == MAP_FAILED ? -1 : map_count++;
}

static long count_entries(int fd)
{
	long count = 0, length;

	while ((length = getdents64(fd, buffer, PATH_MAX)) > 0)
		for (long at = 0; at < length; count++) {
			unsigned short record_bytes;

			memcpy(&record_bytes, buffer + at + offsetof(struct dirent64, d_reclen),
			       sizeof(record_bytes));
			at += record_bytes;
		}
	return length < 0 ? length : count;
}

/* Opens, reads or writes, and closes. */
static long visit(const char *path, bool to_write, long which, long offset, long length)
{
	int fd = open(path, to_write ? O_WRONLY | O_CREAT : O_RDONLY, 0600);
	long result;

	if (fd < 0)
		return -1;
	result = to_write ? put(fd, which, offset, length) : get(fd, which, offset, length);
	return close(fd) ? -1 : result;
}

static long perform(char **word)
{
	const char *path = expand(0, word[1]), *other = expand(1, word[2]);
	long n[ARGUMENTS + 1];
	struct stat status;

	for (int i = 1; i <= ARGUMENTS; i++)
		n[i] = strtol(word[i], NULL, 10);
#define CALL(name, result)                                                                         \
	if (!strcmp(word[0], name))                                                                \
	return result
	CALL("open", open(path, (int)n[2], 0600));
	CALL("close", close((int)n[1]));
	CALL("write", put((int)n[1], n[2], n[3], n[4]));
	CALL("read", get((int)n[1], n[2], n[3], n[4]));
	CALL("write-file", visit(path, true, n[2], n[3], n[4]));
	CALL("read-file", visit(path, false, n[2], n[3], n[4]));
	CALL("map", map((int)n[1], n[2], (int)n[3]));
	CALL("store", fill(maps[n[1]] + n[3], n[2], n[3], n[4]));
	CALL("load", compare(maps[n[1]] + n[3], n[2], n[3], n[4]));
	CALL("msync", msync(maps[n[1]], n[2], MS_SYNC));
	CALL("unmap", munmap(maps[n[1]], n[2]));
	CALL("ftruncate", ftruncate((int)n[1], n[2]));
	CALL("punch", fallocate((int)n[1], FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, n[2], n[3]));
	CALL("list", count_entries((int)n[1]));
	CALL("truncate", truncate(path, n[2]));
	CALL("stat", stat(path, &status));
	CALL("mkdir", mkdir(path, 0700));
	CALL("unlink", unlink(path));
	CALL("rename", rename(path, other));
	CALL("symlink", symlink(other, path));
	CALL("readlink", compare(buffer, n[2], 0, readlink(path, buffer, PATH_MAX)));
	CALL("setxattr", setxattr(path, other, buffer, fill(buffer, n[3], 0, n[4]), 0));
	CALL("getxattr", compare(buffer, n[3], 0, getxattr(path, other, buffer, n[4])));
	abort();
}

static long call(char **word)
{
	long result = perform(word);

	if (result < 0)
		result = -errno;
	/* A length is always the last argument. */
	explicit_bzero(buffer, MAX(strtol(word[ARGUMENTS], NULL, 10), PATH_MAX));
	explicit_bzero(texts, sizeof(texts));
	return result;
}

/* Makes a call in a child, once or for ever. The child exits with 0 if the result is as wanted. */
static long start(char **word, long wanted, bool repeat)
{
	pid_t child = fork();
	long result;

	if (child)
		return child;
	do
		result = call(word);
	while (repeat && result == wanted);
	_exit(result == wanted ? 0 : result < 0 ? (int)-result : EBADMSG);
}

/* A child's exit status, or the negative number of the signal that ended it. */
static long finish(pid_t child)
{
	int status;

	if (waitpid(child, &status, 0) < 0)
		abort();
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int main(void)
{
	char line[1024];

	while (fgets(line, sizeof(line), stdin)) {
		char *word[WORDS], *rest = line;
		long result;

		for (int i = 0; i < WORDS; i++)
			word[i] = rest ? strsep(&rest, " \n") : "";
		if (!strcmp(word[0], "start") || !strcmp(word[0], "repeat"))
			result = start(word + 2, strtol(word[1], NULL, 10), word[0][0] == 'r');
		else if (!strcmp(word[0], "finish"))
			result = finish((pid_t)strtol(word[1], NULL, 10));
		else
			result = call(word);
		dprintf(STDOUT_FILENO, "%ld\n", result);
	}
	return 0;
}
