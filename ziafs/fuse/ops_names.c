#include "ziafs/fuse/ops.h"
#include "ziafs/store/symlink.h"
#include "ziafs/tree/file.h"

static void reply_entry(fuse_req_t req, struct node *parent, const struct entry *entry)
{
	const struct fuse_entry_param param = ops_entry_param(parent, entry);

	if (fuse_reply_entry(req, &param) && entry)
		node_forget(entry->node, 1);
}

static void on_lookup(fuse_req_t req, fuse_ino_t ino, const char *name)
{
	struct node *parent = node_by_id(ino);
	struct entry entry;
	int err = entry_look_up(&entry, parent, name);

	if (err && err != -ENOENT)
		ops_reply(req, ino, err);
	else
		reply_entry(req, parent, err ? NULL : &entry);
}

static void on_forget(fuse_req_t req, fuse_ino_t ino, uint64_t lookups)
{
	node_forget(node_by_id(ino), lookups);
	fuse_reply_none(req);
}

static struct maker maker_of(fuse_req_t req)
{
	return (struct maker){ fuse_req_ctx(req)->uid, fuse_req_ctx(req)->gid };
}

static void make(fuse_req_t req, fuse_ino_t ino, const char *name, struct recipe recipe)
{
	struct node *parent = node_by_id(ino);
	struct entry entry;
	int err;

	recipe.maker = maker_of(req);
	err = entry_make(&entry, parent, name, &recipe);
	if (err)
		ops_reply(req, ino, err);
	else
		reply_entry(req, parent, &entry);
}

static void on_mknod(fuse_req_t req, fuse_ino_t ino, const char *name, mode_t mode, dev_t device)
{
	make(req, ino, name, (struct recipe){ .mode = mode, .device = device });
}

static void on_mkdir(fuse_req_t req, fuse_ino_t ino, const char *name, mode_t mode)
{
	make(req, ino, name, (struct recipe){ .mode = S_IFDIR | mode });
}

static void on_symlink(fuse_req_t req, const char *target, fuse_ino_t ino, const char *name)
{
	make(req, ino, name, (struct recipe){ .mode = S_IFLNK, .target = target });
}

static void on_link(fuse_req_t req, fuse_ino_t original, fuse_ino_t ino, const char *name)
{
	make(req, ino, name, (struct recipe){ .original = node_by_id(original) });
}

static void on_create(fuse_req_t req, fuse_ino_t ino, const char *name, mode_t mode,
		      struct fuse_file_info *info)
{
	const struct recipe recipe = { .maker = maker_of(req), .mode = mode, .open = true };
	struct node *parent = node_by_id(ino);
	struct fuse_entry_param param;
	struct entry entry;
	int err = entry_make(&entry, parent, name, &recipe);

	/* Another program made it since the kernel looked: have the kernel look again. */
	if (err == -EEXIST && !(info->flags & O_EXCL))
		err = -ESTALE;
	if (err) {
		ops_reply(req, ino, err);
		return;
	}
	param = ops_entry_param(parent, &entry);
	info->keep_cache = info->noflush = true;
	if (fuse_reply_create(req, &param, info)) {
		file_close(entry.node);
		node_forget(entry.node, 1);
	}
}

static void on_unlink(fuse_req_t req, fuse_ino_t ino, const char *name)
{
	ops_reply(req, ino, entry_remove(node_by_id(ino), name, false));
}

static void on_rmdir(fuse_req_t req, fuse_ino_t ino, const char *name)
{
	ops_reply(req, ino, entry_remove(node_by_id(ino), name, true));
}

static void on_rename(fuse_req_t req, fuse_ino_t ino, const char *name, fuse_ino_t new_ino,
		      const char *new_name, unsigned flags)
{
	ops_reply(req, ino,
		  entry_rename(node_by_id(ino), name, node_by_id(new_ino), new_name, flags));
}

static void on_readlink(fuse_req_t req, fuse_ino_t ino)
{
	struct node *node = node_by_id(ino);
	char target[PATH_MAX];
	int fd = descriptor_hold(node), err = fd;

	if (fd >= 0) {
		err = symlink_read(target, tree_store, fd, "");
		descriptor_release(node);
	}
	if (err)
		ops_reply(req, ino, err);
	else
		fuse_reply_readlink(req, target);
}

void ops_fill_names(struct fuse_lowlevel_ops *ops)
{
	ops->lookup = on_lookup;
	ops->forget = on_forget;
	ops->mknod = on_mknod;
	ops->mkdir = on_mkdir;
	ops->symlink = on_symlink;
	ops->link = on_link;
	ops->create = on_create;
	ops->unlink = on_unlink;
	ops->rmdir = on_rmdir;
	ops->rename = on_rename;
	ops->readlink = on_readlink;
}
