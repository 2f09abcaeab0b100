#include "fsck/keep.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "fsck/report.h"
#include "fsck/walk.h"
#include "ziafs/store/lower.h"

#define FOLDER "repaired"
#define UNFINISHED "unfinished"

static struct {
	const struct store *store;
	char run[32], name[16];
	int fd, index_fd;
	unsigned count;
} self = { .index_fd = -1 };

void keep_begin(const struct store *store)
{
	time_t now = time(NULL);
	struct tm utc;
	size_t length = strftime(self.run, sizeof(self.run), "%Y%m%d-%H%M%S", gmtime_r(&now, &utc));

	snprintf(self.run + length, sizeof(self.run) - length, "-%08x", randombytes_random());
	self.store = store;
}

static int open_run(void)
{
	int parent_fd = store_open_meta(self.store->fd, FOLDER, true), err;

	if (parent_fd < 0)
		return parent_fd;
	err = (mkdirat(parent_fd, self.run, 0700) && errno != EEXIST) || fsync(parent_fd) ? -errno
											  : 0;
	self.fd = err ? err : lower_open(parent_fd, self.run, O_RDONLY | O_DIRECTORY);
	close(parent_fd);
	if (self.fd < 0)
		return self.fd;
	self.index_fd = or_errno(
		openat(self.fd, "index", O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
	if (self.index_fd >= 0)
		return 0;
	close(self.fd);
	return self.index_fd;
}

static int take_number(void)
{
	int err = self.index_fd < 0 ? open_run() : 0;

	if (err)
		return err;
	snprintf(self.name, sizeof(self.name), "%u", ++self.count);
	return dprintf(self.index_fd, "%s %s\n", self.name, report_stored_path()) < 0 ? -errno : 0;
}

static int announce(int err)
{
	if (!err)
		report_detail("kept: " STORE_META "/" FOLDER "/%s/%s", self.run, self.name);
	return err;
}

int keep_move(int dir_fd, const char *name)
{
	int err = take_number();
	struct stat before;

	if (err)
		return err;
	walk_begin_edit(dir_fd, &before);
	err = or_errno(renameat(dir_fd, name, self.fd, self.name));
	walk_end_edit(dir_fd, &before);
	return announce(err);
}

/* Holes stay holes. A page that the disk cannot read fails the copy: it may read next time. */
static int copy_data(int from, int to, off_t size)
{
	off_t at = 0;

	while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
		off_t end = lseek(from, at, SEEK_HOLE), out = at;
		ssize_t copied =
			end < 0 ? -1 : copy_file_range(from, &at, to, &out, (size_t)(end - at), 0);

		if (copied <= 0)
			return copied ? -errno : -ESTALE;
	}
	return errno == ENXIO ? or_errno(ftruncate(to, size)) : -errno;
}

int keep_copy(int fd)
{
	struct stat st;
	int err = fstat(fd, &st) ? -errno : take_number(), copy;

	if (err)
		return err;
	copy = openat(self.fd, UNFINISHED, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (copy < 0)
		return -errno;
	err = copy_data(fd, copy, st.st_size);
	if (!err && (futimens(copy, (struct timespec[]){ st.st_atim, st.st_mtim }) || fsync(copy) ||
		     renameat(self.fd, UNFINISHED, self.fd, self.name) || fsync(self.fd)))
		err = -errno;
	close(copy);
	if (err)
		unlinkat(self.fd, UNFINISHED, 0);
	return announce(err);
}

int keep_bytes(const void *data, size_t size)
{
	int err = take_number();

	return err ? err : announce(file_save(self.fd, self.name, data, size));
}

int keep_before_replacing(int dir_fd, const char *name)
{
	struct stat st;
	int err = lower_stat(dir_fd, name, &st, NULL), fd;

	if (err)
		return err == -ENOENT ? 0 : err;
	if (!S_ISREG(st.st_mode))
		return keep_move(dir_fd, name);
	fd = lower_open(dir_fd, name, O_RDONLY);
	if (fd < 0)
		return fd;
	err = keep_copy(fd);
	close(fd);
	return err;
}
