#include <unistd.h>

#include "ziafs/cache/cache.h"
#include "ziafs/fuse/ops.h"
#include "ziafs/fuse/request.h"
#include "ziafs/store/lower.h"
#include "ziafs/store/xattr.h"
#include "ziafs/tree/file.h"

_Static_assert(2 * XATTR_ROOM <= REQUEST_DATA_MAX, "a desk holds a list of attributes");

static int describe(struct node *node, struct stat *st)
{
	int err = descriptor_stat(node, st);

	return err ? err : entry_describe(node, st);
}

static void reply_attributes(fuse_req_t req, fuse_ino_t ino, const struct stat *st, int err)
{
	if (err)
		ops_reply(req, ino, err);
	else
		fuse_reply_attr(req, st, ops_attribute_timeout(node_by_id(ino)));
}

static void on_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
	struct stat st;

	reply_attributes(req, ino, &st, describe(node_by_id(ino), &st));
}

static int set_size(struct node *node, uint64_t size)
{
	struct content *content;
	uint64_t old_size;
	/* Afterwards the kernel frees all of the file's pages, not only those past the end. */
	int err = cache_before_cut(node_id(node), 0, CACHE_WHOLE_FILE);

	if (!err)
		err = file_open(node, ACCESS_WRITE, &old_size);
	/* The size that the kernel was told does not matter here. */
	if (err == -ESTALE)
		err = file_open(node, ACCESS_WRITE, &old_size);
	if (err)
		return err;
	err = file_lock(node, size ? FILE_TO_CHANGE : FILE_TO_EMPTY, &content);
	if (!err) {
		err = content_truncate(content, size);
		file_unlock(node);
	}
	file_close(node);
	return err;
}

static struct timespec time_to_set(int changes, int given, int now, struct timespec time)
{
	if (changes & now)
		return (struct timespec){ .tv_nsec = UTIME_NOW };
	return changes & given ? time : (struct timespec){ .tv_nsec = UTIME_OMIT };
}

static int set_times(struct node *node, int fd, const struct stat *wanted, int changes)
{
	const struct timespec times[] = {
		time_to_set(changes, FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, wanted->st_atim),
		time_to_set(changes, FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, wanted->st_mtim),
	};

	if (times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
		return 0;
	if (S_ISREG(node->type))
		return file_set_times(node, fd, times);
	return or_errno(utimensat(fd, "", times, AT_EMPTY_PATH));
}

static int set_mode(int fd, mode_t mode)
{
	/* An O_PATH descriptor has to go the long way round. */
	if (fchmod(fd, mode) && (errno != EBADF || chmod(lower_fd_path(fd).text, mode)))
		return -errno;
	return 0;
}

static int set_attributes(struct node *node, int fd, const struct stat *wanted, int changes)
{
	int err = 0;

	if (changes & FUSE_SET_ATTR_SIZE)
		err = set_size(node, (uint64_t)wanted->st_size);
	if (!err && (changes & (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID) || !changes))
		err = or_errno(fchownat(
			fd, "", changes & FUSE_SET_ATTR_UID ? wanted->st_uid : (uid_t)-1,
			changes & FUSE_SET_ATTR_GID ? wanted->st_gid : (gid_t)-1, AT_EMPTY_PATH));
	if (!err && (changes & FUSE_SET_ATTR_MODE))
		err = S_ISLNK(node->type) ? -EOPNOTSUPP : set_mode(fd, wanted->st_mode & ALLPERMS);
	return err ? err : set_times(node, fd, wanted, changes);
}

static void on_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *wanted, int changes,
		       struct fuse_file_info *info)
{
	struct node *node = node_by_id(ino);
	int fd = descriptor_hold(node), err = fd;
	struct stat st;

	if (fd >= 0) {
		err = set_attributes(node, fd, wanted, changes);
		if (!err)
			err = describe(node, &st);
		descriptor_release(node);
	}
	reply_attributes(req, ino, &st, err);
}

/* Returns the descriptor, held, or has answered with an error. */
static int begin_xattr(fuse_req_t req, fuse_ino_t ino, const char *name)
{
	int fd = name && !xattr_is_supported(name) ? -EOPNOTSUPP : descriptor_hold(node_by_id(ino));

	if (fd < 0)
		ops_reply(req, ino, fd);
	return fd;
}

/* result is an error, or the length of what is on the desk. room is what the caller has for it. */
static void end_xattr(fuse_req_t req, fuse_ino_t ino, ssize_t result, size_t room)
{
	descriptor_release(node_by_id(ino));
	if (result < 0)
		ops_reply(req, ino, (int)result);
	else if (!room)
		fuse_reply_xattr(req, (size_t)result);
	else if ((size_t)result > room)
		ops_reply(req, ino, -ERANGE);
	else
		fuse_reply_buf(req, (const char *)desk->out, (size_t)result);
}

static void on_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t room)
{
	int fd = begin_xattr(req, ino, name);

	if (fd >= 0)
		end_xattr(req, ino, xattr_get(desk->out, tree_store, fd, name), room);
}

static void on_listxattr(fuse_req_t req, fuse_ino_t ino, size_t room)
{
	int fd = begin_xattr(req, ino, NULL);

	if (fd >= 0)
		end_xattr(req, ino, xattr_list(desk->out, tree_store, fd), room);
}

static void on_setxattr(fuse_req_t req, fuse_ino_t ino, const char *name, const char *value,
			size_t size, int flags)
{
	int fd = begin_xattr(req, ino, name);

	if (fd >= 0)
		end_xattr(req, ino, xattr_set(tree_store, fd, name, value, size, flags), 1);
}

static void on_removexattr(fuse_req_t req, fuse_ino_t ino, const char *name)
{
	int fd = begin_xattr(req, ino, name);

	if (fd >= 0)
		end_xattr(req, ino, xattr_remove(tree_store, fd, name), 1);
}

void ops_fill_attributes(struct fuse_lowlevel_ops *ops)
{
	ops->getattr = on_getattr;
	ops->setattr = on_setattr;
	ops->getxattr = on_getxattr;
	ops->listxattr = on_listxattr;
	ops->setxattr = on_setxattr;
	ops->removexattr = on_removexattr;
}
