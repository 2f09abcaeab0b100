#include "ziafs/cache/cache.h"
#include "ziafs/cache/sweep.h"
#include "ziafs/fuse/ahead.h"
#include "ziafs/fuse/gate.h"
#include "ziafs/fuse/ops.h"
#include "ziafs/fuse/request.h"
#include "ziafs/tree/file.h"
#include "ziafs/tree/unwritten.h"

_Static_assert((int)REQUEST_DATA_MAX <= (int)CONTENT_IO_MAX, "a request is one read or write");

enum {
	PUSH_MAX = 64 << 10,
};

/* Whoever opens a small file to read it is about to read it all. */
static void push_contents(struct node *node, uint64_t size)
{
	ssize_t got;

	if (!size || size > PUSH_MAX || !cache_begin_push(node_id(node)))
		return;
	got = file_read(node, desk->out, size, 0);
	cache_end_push(node_id(node), desk->out, got == (ssize_t)size ? size : 0);
}

static void on_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
	bool only_reads = (info->flags & O_ACCMODE) == O_RDONLY;
	struct node *node = node_by_id(ino);
	uint64_t size;
	int err = file_open(node, only_reads ? ACCESS_READ : ACCESS_WRITE, &size);

	if (err) {
		ops_reply(req, ino, err);
		return;
	}
	if (only_reads && !(info->flags & O_DIRECT))
		push_contents(node, size);
	info->keep_cache = info->noflush = true;
	if (fuse_reply_open(req, info))
		file_close(node);
}

static void on_release(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
	file_close(node_by_id(ino));
	ops_reply(req, ino, 0);
}

/* The kernel names a lock owner only for I/O that bypasses its cache. */
static bool is_direct(const struct fuse_file_info *info)
{
	return (info->flags & O_DIRECT) && info->lock_owner;
}

struct receipt {
	fuse_req_t req;
	size_t size;
	bool is_writeback;
};

static void deliver(void *arg)
{
	const struct receipt *receipt = arg;

	fuse_reply_buf(receipt->req, (const char *)desk->out, receipt->size);
}

static void on_read(fuse_req_t req, fuse_ino_t ino, size_t size, off_t offset,
		    struct fuse_file_info *info)
{
	struct node *node = node_by_id(ino);
	ssize_t got;

	cache_before_read(ino);
	got = ahead_read(node, size, (uint64_t)offset);
	if (got < 0) {
		ops_reply(req, ino, (int)got);
		return;
	}
	if (!is_direct(info))
		cache_after_read(ino, (uint64_t)offset, (uint64_t)got);
	ahead_answer(node, deliver, &(struct receipt){ .req = req, .size = (size_t)got });
}

static void acknowledge(void *arg)
{
	const struct receipt *receipt = arg;
	cpu_set_t cpus;

	if (!receipt->is_writeback) {
		fuse_reply_write(receipt->req, receipt->size);
		return;
	}
	/* Older kernels write back a copy of a mapping's pages, and free it at this answer. */
	sweep_pin(&cpus);
	fuse_reply_write(receipt->req, receipt->size);
	sweep_refill_unmovable(receipt->size);
	sweep_unpin(&cpus);
}

static void on_write(fuse_req_t req, fuse_ino_t ino, const char *data, size_t size, off_t offset,
		     struct fuse_file_info *info)
{
	struct receipt receipt = { req, size, info->writepage };
	struct node *node = node_by_id(ino);
	struct content *content;
	int err = info->writepage && !gate_is_open() ? -ENOKEY
						     : file_lock(node, FILE_TO_CHANGE, &content);

	if (!err) {
		err = content_write(content, (const uint8_t *)data, size, (uint64_t)offset);
		file_unlock(node);
	}
	/*
	 * Securing waits for a mapping's dirty pages, so they cannot wait for a key. And no program
	 * would hear that the disk refused them.
	 */
	if (info->writepage &&
	    (err == -ENOKEY || ((err == -ENOSPC || err == -EDQUOT) && unwritten_has_room()))) {
		file_rescue(node, (const uint8_t *)data, size, (uint64_t)offset, acknowledge,
			    &receipt);
		if (gate_is_open())
			gate_retry();
		return;
	}
	if (err != -ENOKEY && !info->writepage && !is_direct(info))
		cache_after_write(ino, (uint64_t)offset, size);
	if (err)
		ops_reply(req, ino, err);
	else
		acknowledge(&receipt);
}

static void on_fsync(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *info)
{
	ops_reply(req, ino, file_sync(node_by_id(ino), data_only));
}

static void on_fallocate(fuse_req_t req, fuse_ino_t ino, int mode, off_t offset, off_t length,
			 struct fuse_file_info *info)
{
	struct node *node = node_by_id(ino);
	struct content *content;
	int err = 0;

	if (mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		err = cache_before_cut(ino, (uint64_t)offset, (uint64_t)length);
	if (!err)
		err = file_lock(node, FILE_TO_CHANGE, &content);
	if (!err) {
		err = content_allocate(content, mode, (uint64_t)offset, (uint64_t)length);
		file_unlock(node);
	}
	ops_reply(req, ino, err);
}

static void on_lseek(fuse_req_t req, fuse_ino_t ino, off_t offset, int whence,
		     struct fuse_file_info *info)
{
	struct node *node = node_by_id(ino);
	struct content *content;
	off_t found = file_lock(node, FILE_TO_READ, &content);

	if (!found) {
		found = content_seek(content, (uint64_t)offset, whence);
		file_unlock(node);
	}
	if (found < 0)
		ops_reply(req, ino, (int)found);
	else
		fuse_reply_lseek(req, found);
}

void ops_fill_files(struct fuse_lowlevel_ops *ops)
{
	ops->open = on_open;
	ops->release = on_release;
	ops->read = on_read;
	ops->write = on_write;
	ops->fsync = on_fsync;
	ops->fallocate = on_fallocate;
	ops->lseek = on_lseek;
}
