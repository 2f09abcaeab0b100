#include "base/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

ssize_t file_pread(int fd, void *data, size_t size, off_t offset)
{
	size_t done = 0;

	while (done < size) {
		ssize_t got = pread(fd, (char *)data + done, size - done, offset + (off_t)done);

		if (got == 0)
			break;
		if (got > 0)
			done += (size_t)got;
		else if (errno != EINTR)
			return -errno;
	}
	return (ssize_t)done;
}

int file_pwrite(int fd, const void *data, size_t size, off_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t put =
			pwrite(fd, (const char *)data + done, size - done, offset + (off_t)done);

		if (put >= 0)
			done += (size_t)put;
		else if (errno != EINTR)
			return -errno;
	}
	return 0;
}

ssize_t file_load(int dir_fd, const char *name, void *data, size_t capacity)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat st;
	ssize_t result;

	if (fd < 0)
		return -errno;
	if (fstat(fd, &st))
		result = -errno;
	else if (!S_ISREG(st.st_mode))
		result = -EINVAL;
	else if ((uint64_t)st.st_size > capacity)
		result = -EFBIG;
	else
		result = file_pread(fd, data, capacity, 0);
	close(fd);
	return result;
}

static int sync_and_close(int fd)
{
	int err = or_errno(fsync(fd));

	close(fd);
	return err;
}

int file_save(int dir_fd, const char *name, const void *data, size_t size)
{
	char temporary[PATH_MAX];
	int fd, err, sync_err;

	if (snprintf(temporary, sizeof(temporary), "%s.tmp", name) >= PATH_MAX)
		return -ENAMETOOLONG;
	unlinkat(dir_fd, temporary, 0);
	fd = openat(dir_fd, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	err = file_pwrite(fd, data, size, 0);
	sync_err = sync_and_close(fd);
	if (!err)
		err = sync_err ? sync_err : or_errno(renameat(dir_fd, temporary, dir_fd, name));
	if (err) {
		unlinkat(dir_fd, temporary, 0);
		return err;
	}
	fd = openat(dir_fd, dirname(temporary), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : sync_and_close(fd);
}
