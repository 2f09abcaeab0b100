#include "base/log.h"
#include "ziafs/fuse/ops.h"
#include "ziafs/fuse/request.h"
#include "ziafs/store/lower.h"

/* Offsets are the stored directory's own, so they hold across handles, and across a lock. */
struct listing {
	DIR *stream;
	off_t offset;
	struct dirent *pending; /* read, but the last answer had no room for it */
};

struct answer {
	fuse_req_t req;
	size_t room, used;
};

static struct listing *listing_of(const struct fuse_file_info *info)
{
	return (struct listing *)(uintptr_t)info->fh; // NOLINT(performance-no-int-to-ptr)
}

static void close_listing(struct listing *listing)
{
	if (listing->stream)
		closedir(listing->stream);
	free(listing);
}

static void on_opendir(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
	struct listing *listing = must(calloc(1, sizeof(*listing)));
	struct node *node = node_by_id(ino);

	info->fh = (uintptr_t)listing;
	info->cache_readdir = true;
	info->keep_cache = !atomic_exchange(&node->folder->listing_is_partial, false) &&
			   node->folder->watch && !node->folder->has_conflicts;
	if (fuse_reply_open(req, info))
		close_listing(listing);
}

static void on_releasedir(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
	close_listing(listing_of(info));
	ops_reply(req, ino, 0);
}

static int seek(struct listing *listing, int fd, off_t offset)
{
	bool is_new = !listing->stream;

	if (is_new && !(listing->stream = lower_list(fd)))
		return -errno;
	if (offset != listing->offset || (!offset && !is_new)) {
		seekdir(listing->stream, offset);
		listing->offset = offset;
		listing->pending = NULL;
	}
	return 0;
}

static int name_entry(struct name *name, const struct visit *dir, const char *stored)
{
	int err = 0;

	if (!strcmp(stored, ".") || !strcmp(stored, ".."))
		memcpy(name->text, stored, strlen(stored) + 1);
	else
		err = directory_plain_name(&dir->scan->directory, tree_store, dir->fd, stored,
					   name);
	folder_note_listed(dir, stored);
	if (err && name_shape(stored) != NAME_STRAY)
		dir->node->folder->listing_is_partial = true;
	if (err == -EBADMSG)
		log_error("the stored name '%s' is damaged, or its key has not arrived; run 'zia "
			  "fsck'",
			  stored);
	return err == -EBADMSG ? -ENOENT : err;
}

/* Returns 0 if the entry was added or is not shown, or -ENOBUFS. */
static int add_entry(struct answer *answer, const struct visit *dir, const struct dirent *stored)
{
	struct fuse_entry_param param = {
		.attr = { .st_ino = stored->d_ino, .st_mode = DTTOIF(stored->d_type) },
	};
	struct entry entry;
	struct name name;
	int err = name_entry(&name, dir, stored->d_name);

	if (err)
		return err == -ENOENT ? 0 : err;
	if (fuse_add_direntry_plus(answer->req, NULL, 0, name.text, NULL, 0) >
	    answer->room - answer->used)
		return -ENOBUFS;
	/* An entry that cannot be described now is listed by its name alone. */
	if (stored->d_name[0] != '.' && !entry_by_stored_name(&entry, dir, stored->d_name))
		param = ops_entry_param(dir->node, &entry);
	answer->used += fuse_add_direntry_plus(answer->req, (char *)desk->out + answer->used,
					       answer->room - answer->used, name.text, &param,
					       stored->d_off);
	return 0;
}

static int fill(struct answer *answer, const struct visit *dir, struct listing *listing)
{
	for (;;) {
		int err;

		if (!listing->pending) {
			errno = 0;
			listing->pending = readdir(listing->stream);
			if (!listing->pending)
				return -errno;
		}
		err = add_entry(answer, dir, listing->pending);
		if (err)
			return err;
		listing->offset = listing->pending->d_off;
		listing->pending = NULL;
	}
}

static void on_readdirplus(fuse_req_t req, fuse_ino_t ino, size_t room, off_t offset,
			   struct fuse_file_info *info)
{
	struct answer answer = { req, room, 0 };
	struct listing *listing = listing_of(info);
	struct visit dir;
	struct id key;
	int err = folder_enter(&dir, node_by_id(ino));

	if (err) {
		ops_reply(req, ino, err == -ESTALE ? -ENOENT : err);
		return;
	}
	/* A directory whose key is lost must not pass for an empty one. */
	if (dir.scan->directory.has_names)
		err = directory_key(&dir.scan->directory, &key);
	if (!err)
		err = seek(listing, dir.fd, offset);
	if (!err)
		err = fill(&answer, &dir, listing);
	folder_leave(&dir);
	if (err && !answer.used)
		ops_reply(req, ino, err);
	else
		fuse_reply_buf(req, (const char *)desk->out, answer.used);
}

static void on_fsyncdir(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *info)
{
	struct node *node = node_by_id(ino);
	int err = folder_sync(node);

	ops_reply(req, ino, err ? err : folder_sync_keyfiles(node));
}

void ops_fill_listings(struct fuse_lowlevel_ops *ops)
{
	ops->opendir = on_opendir;
	ops->releasedir = on_releasedir;
	ops->readdirplus = on_readdirplus;
	ops->fsyncdir = on_fsyncdir;
}
