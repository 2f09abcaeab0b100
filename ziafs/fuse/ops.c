#include "ziafs/fuse/ops.h"

#include <sys/statvfs.h>

#include "base/log.h"
#include "ziafs/cache/transfer.h"
#include "ziafs/fuse/gate.h"
#include "ziafs/fuse/request.h"
#include "ziafs/tree/reaper.h"

enum {
	DAMAGE_LOG_PERIOD_MS = 1000,
	DAMAGE_LOGS_PER_PERIOD = 20,
};

/* Seconds. What is watched for changes can be cached for good, except that a name is absent. */
static const double WATCHED = 1e9, UNWATCHED = 1, ABSENT = 1;

static void log_damage(fuse_ino_t ino, int err)
{
	static _Atomic uint64_t period;
	static _Atomic unsigned count;
	uint64_t now = clock_ms() / DAMAGE_LOG_PERIOD_MS;
	struct node *node = node_by_id(ino), *parent;
	char stored[NAME_MAX + 1] = ".";

	if (atomic_exchange(&period, now) != now)
		count = 0;
	if (++count > DAMAGE_LOGS_PER_PERIOD)
		return;
	parent = node_link(node, 0, stored);
	if (parent)
		node_unref(parent);
	log_error("stored inode %llu ('%s') is damaged or was tampered with: %s; run 'zia fsck'",
		  (unsigned long long)node->ino, stored,
		  err == -EBADMSG ? "it is not authentic" : "its key is not this store's");
}

void ops_reply(fuse_req_t req, fuse_ino_t ino, int err)
{
	if (err == -ENOKEY || err == -EINPROGRESS) {
		request_postpone();
		fuse_reply_none(req);
		return;
	}
	if (err == -EBADMSG || err == -EKEYREJECTED) {
		log_damage(ino, err);
		err = -EIO;
	}
	fuse_reply_err(req, -err);
}

double ops_attribute_timeout(struct node *node)
{
	bool is_watched;

	/* Only the top directory is described while locked, and that must not outlast the call. */
	if (!gate_is_open())
		return 0;
	table_lock();
	if (node_id(node) == NODE_ROOT_ID)
		is_watched = node->folder->watch;
	else
		is_watched = node->links && node->links->parent->folder->watch;
	table_unlock();
	return is_watched ? WATCHED : UNWATCHED;
}

struct fuse_entry_param ops_entry_param(const struct node *parent, const struct entry *entry)
{
	double timeout = !gate_is_open() ? 0 : parent->folder->watch ? WATCHED : UNWATCHED;
	struct fuse_entry_param param = { .attr_timeout = timeout, .entry_timeout = timeout };

	if (entry) {
		param.ino = node_id(entry->node);
		param.attr = entry->st;
	} else if (timeout > ABSENT) {
		param.entry_timeout = ABSENT;
	}
	if (parent->folder->has_conflicts && timeout > UNWATCHED)
		param.entry_timeout = UNWATCHED;
	if (node_id(parent) == NODE_ROOT_ID && timeout > 0)
		param.entry_timeout = OPS_TOP_NAME_MS / 1000.0;
	return param;
}

static void on_init(void *unused, struct fuse_conn_info *connection)
{
	const unsigned wanted =
		FUSE_CAP_READDIRPLUS | FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_EXPLICIT_INVAL_DATA;

	/*
	 * Left out on purpose: asynchronous reads, which no signal can end; an O_TRUNC within OPEN,
	 * which would be a second way to truncate; and cached link targets.
	 */
	connection->want = connection->capable & wanted;
	connection->max_write = REQUEST_DATA_MAX;
	connection->max_background = 128;
	connection->congestion_threshold = 128;
}

static void on_statfs(fuse_req_t req, fuse_ino_t ino)
{
	struct statvfs lower;

	reaper_wait();
	if (fstatvfs(tree_store->fd, &lower)) {
		ops_reply(req, ino, -errno);
		return;
	}
	lower.f_namemax = NAME_MAX;
	fuse_reply_statfs(req, &lower);
}

static void on_retrieve_reply(fuse_req_t req, void *cookie, fuse_ino_t ino, off_t offset,
			      struct fuse_bufvec *pages)
{
	transfer_receive(cookie, pages->buf[0].mem, pages->buf[0].size);
	fuse_reply_none(req);
}

void ops_fill(struct fuse_lowlevel_ops *ops)
{
	ops->init = on_init;
	ops->statfs = on_statfs;
	ops->retrieve_reply = on_retrieve_reply;
	ops_fill_names(ops);
	ops_fill_attributes(ops);
	ops_fill_files(ops);
	ops_fill_listings(ops);
}
