#include "ziafs/tree/descriptor.h"

#include <fcntl.h>
#include <unistd.h>
#include <utlist.h>

#include "ziafs/store/lower.h"

enum {
	IDLE_MAX = 256,
	RESERVED = 64,
};

static const int open_flags[] = {
	[ACCESS_PATH] = O_PATH,
	[ACCESS_READ] = O_RDONLY,
	[ACCESS_WRITE] = O_RDWR,
};

/* Directories whose descriptor nobody is using, least recent first. */
static struct folder *idle;
static size_t idle_count;

void descriptor_forget(struct node *node)
{
	if (!S_ISDIR(node->type) || !node->folder->prev_idle)
		return;
	DL_DELETE2(idle, node->folder, prev_idle, next_idle);
	node->folder->prev_idle = NULL;
	idle_count--;
}

/* Returns -1 if the node has none. */
static int hold_if_open(struct node *node, enum access *access)
{
	int fd;

	table_lock();
	fd = node->fd;
	*access = node->fd_access;
	if (fd >= 0 && !node->fd_users++)
		descriptor_forget(node);
	table_unlock();
	return fd;
}

int descriptor_adopt(struct node *node, int fd, enum access access)
{
	int result;

	table_lock();
	if (!node->fd_users++)
		descriptor_forget(node);
	if (node->fd < 0) {
		node->fd = fd;
		node->fd_access = access;
	} else {
		/* Under the same number, since other threads may be using it. */
		if (access > node->fd_access && dup3(fd, node->fd, O_CLOEXEC) >= 0)
			node->fd_access = access;
		table_close_later(fd);
	}
	result = node->fd;
	table_unlock();
	return result;
}

static void close_descriptor(struct node *node)
{
	descriptor_forget(node);
	table_close_later(node->fd);
	node->fd = -1;
}

void descriptor_close_if_idle(struct node *node)
{
	table_lock();
	if (node->folder->prev_idle)
		close_descriptor(node);
	table_unlock();
}

bool descriptor_is_reserved(int fd)
{
	static _Atomic int limit;

	if (!limit)
		limit = getdtablesize();
	return fd >= limit - RESERVED;
}

void descriptor_release(struct node *node)
{
	table_lock();
	if (!--node->fd_users && node->links) {
		if (S_ISDIR(node->type)) {
			DL_APPEND2(idle, node->folder, prev_idle, next_idle);
			if (++idle_count > IDLE_MAX)
				close_descriptor(idle->node);
		} else {
			close_descriptor(node);
		}
	}
	table_unlock();
}

/* Stats the node by one of its names, and with flags other than -1, opens it too. */
static int try_name(struct node *node, int parent_fd, const char *stored, int flags,
		    struct stat *st)
{
	int fd = flags == -1 ? 0 : lower_open(parent_fd, stored, flags), err;
	uint32_t birth;

	if (fd < 0)
		return fd == -ENOENT || fd == -ELOOP || fd == -EISDIR || fd == -ENXIO ? -ESTALE
										      : fd;
	err = flags == -1 ? lower_stat(parent_fd, stored, st, &birth)
			  : lower_stat(fd, "", st, &birth);
	if (err == -ENOENT || (!err && !node_is(node, st, birth)))
		err = -ESTALE;
	if (err && flags != -1)
		close(fd);
	return err ? err : fd;
}

static int try_names(struct node *node, int flags, struct stat *st)
{
	char stored[NAME_MAX + 1];
	struct node *parent;
	int result = -ESTALE;

	for (size_t nth = 0; result == -ESTALE && (parent = node_link(node, nth, stored)); nth++) {
		result = descriptor_hold(parent);
		if (result >= 0) {
			result = try_name(node, result, stored, flags, st);
			descriptor_release(parent);
		}
		node_unref(parent);
	}
	return result;
}

int descriptor_hold_and_stat(struct node *node, enum access access, struct stat *st)
{
	enum access has;
	int held, fd = -1;

	/* An unlink gives the node a descriptor as it takes the name: see both or neither. */
	tree_lock(false);
	held = hold_if_open(node, &has);
	if (held < 0)
		fd = try_names(node, open_flags[access], st);
	tree_unlock();
	if (held >= 0) {
		int err = lower_stat(held, "", st, NULL);

		if (!err && has >= access)
			return held;
		fd = err ? err : lower_open(held, "", open_flags[access]);
	}
	if (fd >= 0)
		fd = descriptor_adopt(node, fd, access);
	if (held >= 0)
		descriptor_release(node);
	return fd;
}

int descriptor_hold(struct node *node)
{
	enum access has;
	struct stat st;
	int fd = hold_if_open(node, &has);

	return fd >= 0 ? fd : descriptor_hold_and_stat(node, ACCESS_PATH, &st);
}

int descriptor_stat(struct node *node, struct stat *st)
{
	enum access has;
	int fd, err;

	tree_lock(false);
	fd = hold_if_open(node, &has);
	err = fd < 0 ? try_names(node, -1, st) : lower_stat(fd, "", st, NULL);
	tree_unlock();
	if (fd >= 0)
		descriptor_release(node);
	return err;
}
