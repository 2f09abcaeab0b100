#include "ziafs/store/lower.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Write-held while a mode is lifted, so that lower_stat() never reports it. */
static pthread_rwlock_t lifted = PTHREAD_RWLOCK_INITIALIZER;

struct fd_path lower_fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

static struct timespec to_timespec(struct statx_timestamp time)
{
	return (struct timespec){ .tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec };
}

int lower_stat(int fd, const char *name, struct stat *st, uint32_t *birth)
{
	/* A network file system may give new contents for an open file, so not old attributes. */
	int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT |
		    (*name ? 0 : AT_EMPTY_PATH | AT_STATX_FORCE_SYNC);
	struct statx x;
	int err;

	pthread_rwlock_rdlock(&lifted);
	err = or_errno(statx(fd, name, flags, STATX_BASIC_STATS | STATX_BTIME, &x));
	pthread_rwlock_unlock(&lifted);
	if (err)
		return err;
	*st = (struct stat){
		.st_dev = makedev(x.stx_dev_major, x.stx_dev_minor),
		.st_ino = x.stx_ino,
		.st_mode = x.stx_mode,
		.st_nlink = x.stx_nlink,
		.st_uid = x.stx_uid,
		.st_gid = x.stx_gid,
		.st_rdev = makedev(x.stx_rdev_major, x.stx_rdev_minor),
		.st_size = (off_t)x.stx_size,
		.st_blksize = x.stx_blksize,
		.st_blocks = (blkcnt_t)x.stx_blocks,
		.st_atim = to_timespec(x.stx_atime),
		.st_mtim = to_timespec(x.stx_mtime),
		.st_ctim = to_timespec(x.stx_ctime),
	};
	if (birth)
		*birth = x.stx_mask & STATX_BTIME
				 ? (uint32_t)(x.stx_btime.tv_sec * 1000000007 + x.stx_btime.tv_nsec)
				 : 0;
	return 0;
}

int lower_as_owner(int fd, int (*action)(int fd, void *arg), void *arg)
{
	struct fd_path path = lower_fd_path(fd);
	int result = action(fd, arg);
	struct stat st;

	if (result != -EACCES)
		return result;
	pthread_rwlock_wrlock(&lifted);
	if (!fstat(fd, &st) && !chmod(path.text, st.st_mode | S_IRWXU)) {
		result = action(fd, arg);
		chmod(path.text, st.st_mode);
	}
	pthread_rwlock_unlock(&lifted);
	return result;
}

static int reopen(int fd, void *flags)
{
	return or_errno(open(lower_fd_path(fd).text, *(int *)flags));
}

int lower_open(int fd, const char *name, int flags)
{
	int result;

	/* A FIFO put in place of a file must not hang the open. */
	flags |= O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	if (!*name)
		return lower_as_owner(fd, reopen, &flags);
	result = or_errno(openat(fd, name, flags | O_NOFOLLOW));
	if (result != -EACCES)
		return result;
	fd = openat(fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	result = lower_as_owner(fd, reopen, &flags);
	close(fd);
	return result;
}

DIR *lower_list(int dir_fd)
{
	int fd = or_errno(openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)), err = 0;
	DIR *listing = NULL;

	if (fd == -EACCES)
		fd = lower_open(dir_fd, "", O_RDONLY | O_DIRECTORY);
	if (fd >= 0 && !(listing = fdopendir(fd))) {
		err = errno;
		close(fd);
	}
	errno = fd < 0 ? -fd : err;
	return listing;
}

int lower_next(DIR *listing, struct dirent **entry)
{
	do {
		errno = 0;
		*entry = readdir(listing);
		if (!*entry)
			return -errno;
	} while (!strcmp((*entry)->d_name, ".") || !strcmp((*entry)->d_name, ".."));
	return 1;
}
