#include "ziafs/tree/entry.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "ziafs/cache/cache.h"
#include "ziafs/keys/pool.h"
#include "ziafs/store/lower.h"
#include "ziafs/store/symlink.h"
#include "ziafs/tree/file.h"
#include "ziafs/tree/notices.h"
#include "ziafs/tree/stamp.h"

/* A plain name in a directory: its stored form, and what is there. */
struct place {
	struct visit dir;
	struct stored_name stored;
	bool exists;
	struct stat st;
	uint32_t birth;
};

static void on_node_freed(struct node *node)
{
	descriptor_forget(node);
	if (S_ISDIR(node->type)) {
		notices_unwatch(node->folder);
		folder_drop_scan(node->folder);
	} else if (S_ISREG(node->type)) {
		cache_forget(node_id(node));
	}
}

int entry_init(const struct store *store)
{
	notices_init(store->fd);
	return node_init(store, on_node_freed);
}

int entry_describe(struct node *node, struct stat *st)
{
	int result = 0;

	if (S_ISREG(node->type))
		result = file_describe(node, st);
	if (S_ISLNK(node->type) && (result = descriptor_hold(node)) >= 0) {
		st->st_size = symlink_plain_size(tree_store, result, "", st->st_size);
		descriptor_release(node);
	}
	node->change_stamp = stamp_of_inode(st);
	st->st_ino = node->ino;
	/* zia.meta is not shown. */
	if (node_id(node) == NODE_ROOT_ID && st->st_nlink > 2)
		st->st_nlink--;
	return result < 0 ? result : 0;
}

static int search(struct place *place, const char *name)
{
	int err = directory_find(&place->dir.scan->directory, tree_store, place->dir.fd, name,
				 &place->stored, &place->st, &place->birth);

	place->exists = !err;
	return err == -ENOENT ? 0 : err;
}

/* On success the caller leaves place->dir. */
static int locate(struct place *place, struct node *parent, const char *name, bool to_create)
{
	int err = folder_enter(&place->dir, parent);

	if (err)
		return err;
	err = search(place, name);
	if (!err && to_create && !place->stored.text[0]) {
		err = folder_add_key(&place->dir);
		if (!err)
			err = search(place, name);
	}
	if (err)
		folder_leave(&place->dir);
	return err;
}

/* Some network file systems tie a descriptor to the path that it was opened by. */
static void reopen_if_moved(const struct stat *st, uint32_t birth, const struct node *parent,
			    const char *stored)
{
	struct node *node = S_ISDIR(st->st_mode) ? node_find(st, birth) : NULL;

	if (!node)
		return;
	if (!node_has_link(node, parent, stored))
		descriptor_close_if_idle(node);
	node_unref(node);
}

/* With the tree lock read-held since entry->st was read. It drops that lock. */
static int enter(struct entry *entry, struct node *parent, const char *stored, uint32_t birth)
{
	int err;

	reopen_if_moved(&entry->st, birth, parent, stored);
	entry->node = node_enter(parent, stored, &entry->st, birth);
	tree_unlock();
	if (!entry->node)
		return -ELOOP;
	err = entry_describe(entry->node, &entry->st);
	if (err)
		node_forget(entry->node, 1);
	return err;
}

int entry_look_up(struct entry *entry, struct node *parent, const char *name)
{
	struct place place;
	int err = folder_enter(&place.dir, parent);

	if (err)
		return err;
	tree_lock(false);
	err = search(&place, name);
	if (!err && place.exists) {
		entry->st = place.st;
		err = enter(entry, parent, place.stored.text, place.birth);
	} else {
		tree_unlock();
		err = err ? err : -ENOENT;
	}
	folder_leave(&place.dir);
	return err;
}

int entry_by_stored_name(struct entry *entry, const struct visit *parent, const char *stored)
{
	uint32_t birth;
	int err;

	tree_lock(false);
	err = lower_stat(parent->fd, stored, &entry->st, &birth);
	if (!err)
		return enter(entry, parent->node, stored, birth);
	tree_unlock();
	return err;
}

static int make_symlink(const struct place *place, const char *target)
{
	char stored[PATH_MAX];
	struct id key;
	int err = directory_key(&place->dir.scan->directory, &key);

	if (!err)
		err = symlink_encrypt(stored, tree_store, &key, target);
	return err ? err : or_errno(symlinkat(stored, place->dir.fd, place->stored.text));
}

static int make_link(const struct place *place, struct node *original)
{
	int fd = descriptor_hold(original), err;

	if (fd < 0)
		return fd;
	err = or_errno(linkat(AT_FDCWD, lower_fd_path(fd).text, place->dir.fd, place->stored.text,
			      AT_SYMLINK_FOLLOW));
	descriptor_release(original);
	return err;
}

/* Gives a descriptor of what it made, where that comes for free. */
static int make(const struct place *place, const struct recipe *recipe, int *fd, struct id *key_id)
{
	const char *stored = place->stored.text;
	struct sealed_key key;
	int result;

	if (recipe->original)
		return make_link(place, recipe->original);
	if (S_ISLNK(recipe->mode))
		return make_symlink(place, recipe->target);
	if (S_ISDIR(recipe->mode)) {
		result = pool_take(&key);
		if (result)
			return result;
		*key_id = key.id;
		result = directory_make(place->dir.fd, stored, recipe->mode & ALLPERMS, &key);
	} else if (recipe->open) {
		result = or_errno(openat(place->dir.fd, stored,
					 O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
					 recipe->mode & ALLPERMS));
		if (descriptor_is_reserved(result)) {
			close(result);
			unlinkat(place->dir.fd, stored, 0);
			return -EMFILE;
		}
	} else {
		return or_errno(mknodat(place->dir.fd, stored, recipe->mode, recipe->device));
	}
	*fd = result;
	return result < 0 ? result : 0;
}

/* When root serves other users, what they make is theirs. */
static int hand_over(const struct place *place, const struct recipe *recipe, int fd,
		     struct stat *st)
{
	const struct maker *maker = &recipe->maker;
	struct stat parent;
	int err;

	if (recipe->original || (st->st_uid == maker->uid && st->st_gid == maker->gid) || geteuid())
		return 0;
	err = lower_stat(place->dir.fd, "", &parent, NULL);
	if (!err)
		err = or_errno(fchownat(place->dir.fd, place->stored.text, maker->uid,
					parent.st_mode & S_ISGID ? parent.st_gid : maker->gid,
					AT_SYMLINK_NOFOLLOW));
	/* Changing the owner clears these. */
	if (!err && recipe->open && (recipe->mode & (S_ISUID | S_ISGID)))
		err = or_errno(fchmod(fd, recipe->mode & ALLPERMS));
	return err ? err : lower_stat(place->dir.fd, place->stored.text, st, NULL);
}

static int make_and_enter(struct entry *entry, const struct place *place,
			  const struct recipe *recipe)
{
	struct id key = { 0 };
	uint32_t birth;
	int fd = -1, err;

	tree_lock(false);
	err = make(place, recipe, &fd, &key);
	if (!err)
		err = fd < 0 ? lower_stat(place->dir.fd, place->stored.text, &entry->st, &birth)
			     : lower_stat(fd, "", &entry->st, &birth);
	if (!err)
		err = hand_over(place, recipe, fd, &entry->st);
	if (err)
		tree_unlock();
	else
		err = enter(entry, place->dir.node, place->stored.text, birth);
	if (fd < 0)
		return err;
	if (err)
		close(fd);
	else if (recipe->open)
		err = file_open_new(entry->node, fd);
	else
		folder_adopt(entry->node, fd, &key);
	return err;
}

int entry_make(struct entry *entry, struct node *parent, const char *name,
	       const struct recipe *recipe)
{
	struct place place;
	struct stat st;
	int err = 0;

	/* Describing it afterwards must not be what has to wait. */
	if (recipe->original && !(err = descriptor_stat(recipe->original, &st)))
		err = entry_describe(recipe->original, &st);
	if (!err)
		err = locate(&place, parent, name, true);
	if (err)
		return err;
	err = place.exists ? -EEXIST : name_save(tree_store, &place.stored);
	if (!err)
		err = make_and_enter(entry, &place, recipe);
	folder_leave(&place.dir);
	return err;
}

/*
 * Readies a node to lose a name: its pages are scrubbed before the kernel frees them, and it gets a
 * descriptor, since a program may hold on to it. Gives NULL if there is nothing to ready.
 */
static int ready_victim(const struct place *place, struct node **victim)
{
	struct node *node = place->exists ? node_find(&place->st, place->birth) : NULL;
	bool is_open;
	int result = 0;

	*victim = NULL;
	if (!node)
		return 0;
	table_lock();
	is_open = file_is_open(node);
	table_unlock();
	if (S_ISREG(node->type) && !is_open && node_count_links(node) == 1)
		result = cache_scrub(node_id(node), 0, CACHE_WHOLE_FILE);
	if (!result)
		result = descriptor_hold(node);
	if (result >= 0)
		*victim = node;
	else
		node_unref(node);
	return result < 0 && result != -ESTALE ? result : 0;
}

static void release_victim(struct node *victim)
{
	bool is_gone;

	if (!victim)
		return;
	/* It may have been closed since it was readied. */
	table_lock();
	is_gone = S_ISREG(victim->type) && !victim->links && !file_is_open(victim);
	table_unlock();
	if (is_gone)
		cache_scrub(node_id(victim), 0, CACHE_WHOLE_FILE);
	descriptor_release(victim);
	node_unref(victim);
}

int entry_remove(struct node *parent, const char *name, bool is_directory)
{
	struct node *victim = NULL;
	struct place place;
	int err = locate(&place, parent, name, false);

	if (err)
		return err;
	err = place.exists ? ready_victim(&place, &victim) : -ENOENT;
	if (!err) {
		tree_lock(true);
		err = is_directory
			      ? directory_remove(tree_store, place.dir.fd, place.stored.text, NULL)
			      : or_errno(unlinkat(place.dir.fd, place.stored.text, 0));
		if (!err && victim)
			node_drop_link(victim, parent, place.stored.text);
		tree_unlock();
	}
	release_victim(victim);
	folder_leave(&place.dir);
	return err;
}

static void relink(struct node *node, const struct place *from, const struct place *to)
{
	if (!node)
		return;
	node_add_link(node, to->dir.node, to->stored.text);
	node_drop_link(node, from->dir.node, from->stored.text);
}

static int rename_stored(const struct place *from, const struct place *to, unsigned flags)
{
	const struct replacement replacement = { from->dir.fd, from->stored.text };

	if (!flags && to->exists && S_ISDIR(to->st.st_mode) && S_ISDIR(from->st.st_mode))
		return directory_remove(tree_store, to->dir.fd, to->stored.text, &replacement);
	return or_errno(
		renameat2(from->dir.fd, from->stored.text, to->dir.fd, to->stored.text, flags));
}

static int move(const struct place *from, const struct place *to, unsigned flags)
{
	bool is_exchange = flags & RENAME_EXCHANGE;
	struct node *mover, *other = NULL;
	int err = to->exists ? 0 : name_save(tree_store, &to->stored);

	if (!err && !is_exchange)
		err = ready_victim(to, &other);
	if (err)
		return err;
	if (is_exchange && to->exists)
		other = node_find(&to->st, to->birth);
	mover = node_find(&from->st, from->birth);
	tree_lock(true);
	err = rename_stored(from, to, flags);
	if (!err && mover != other) {
		relink(mover, from, to);
		if (is_exchange)
			relink(other, to, from);
		else if (other)
			node_drop_link(other, to->dir.node, to->stored.text);
	}
	tree_unlock();
	if (mover)
		node_unref(mover);
	if (!is_exchange)
		release_victim(other);
	else if (other)
		node_unref(other);
	return err;
}

int entry_rename(struct node *parent, const char *name, struct node *new_parent,
		 const char *new_name, unsigned flags)
{
	struct place from, to;
	int err = flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE)
			  ? -EINVAL
			  : locate(&from, parent, name, false);

	if (err)
		return err;
	err = from.exists ? locate(&to, new_parent, new_name, true) : -ENOENT;
	if (!err) {
		err = move(&from, &to, flags);
		folder_leave(&to.dir);
	}
	folder_leave(&from.dir);
	return err;
}
