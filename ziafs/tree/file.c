#include "ziafs/tree/file.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "ziafs/cache/cache.h"
#include "ziafs/cache/kernel.h"
#include "ziafs/store/lower.h"
#include "ziafs/tree/folder.h"
#include "ziafs/tree/stamp.h"
#include "ziafs/tree/unwritten.h"

enum {
	RESCUE_PATIENCE_NS = 100000000,
};

/* It exists while the file has users, and for as long as a torn file's size is known only here. */
struct file {
	pthread_rwlock_t lock;
	struct content content;
	struct unwritten *unwritten;
	unsigned users; /* under the table lock */
	bool is_loaded;
	uint64_t version;
	/* We changed the file after its stamp was taken. */
	_Atomic bool is_changed;
	/* It is kept open for the sake of what is unwritten. */
	_Atomic bool is_rescued;
};

/* Counts the token's visits. A file found sound in this one need not be looked at to be opened. */
static _Atomic uint16_t visit = 1;
static _Atomic size_t rescued_count;
static _Atomic uint64_t versions;

void file_new_visit(void)
{
	if (!++visit)
		visit++;
}

bool file_is_open(const struct node *node)
{
	return S_ISREG(node->type) && node->file && node->file->users;
}

static struct file *get(struct node *node, bool create)
{
	struct file *file;

	table_lock();
	if (!node->file && create) {
		node->file = must(calloc(1, sizeof(*file)));
		pthread_rwlock_init(&node->file->lock, NULL);
	}
	file = node->file;
	if (file)
		file->users++;
	table_unlock();
	return file;
}

static bool is_torn(const struct file *file)
{
	return file->is_loaded && file->content.end.state == ENDING_TORN;
}

static void put(struct node *node)
{
	table_lock();
	if (!--node->file->users && !is_torn(node->file)) {
		free(node->file);
		node->file = NULL;
	}
	table_unlock();
}

/* An empty file is written under its directory's key, or if it has none left, the store key. */
static int find_key(struct node *node, struct id *key)
{
	char stored[NAME_MAX + 1];
	struct node *parent = node_link(node, 0, stored);
	int err = 0;

	*key = tree_store->settings.store_key.id;
	if (parent) {
		err = folder_key(parent, key);
		node_unref(parent);
	}
	return err;
}

/* With the file's lock write-held. */
static int load(struct node *node, struct file *file, const struct stat *stored)
{
	int err = content_load(&file->content, (uint64_t)stored->st_size);

	file->is_loaded = !err;
	file->version = ++versions;
	node->sound_in_visit = !err && file->content.end.state == ENDING_SOUND ? visit : 0;
	return err;
}

/* We have changed the file, but that explains only the size that we gave it. */
static bool is_our_doing(const struct file *file, const struct stat *stored)
{
	const struct ending *end = &file->content.end;

	return file->is_changed && (!file->is_loaded || end->state != ENDING_SOUND ||
				    (uint64_t)stored->st_size == block_stored_size(end->size));
}

/* With the file's lock write-held, if it has one. */
static bool was_changed_by_others(struct node *node, struct file *file, const struct stat *stored)
{
	uint32_t stamp = stamp_of_contents(stored), last = node->content_stamp;
	bool by_others = last && stamp != last && !(file && is_our_doing(file, stored));

	if (by_others)
		node->sound_in_visit = 0;
	else
		node->content_stamp = stamp;
	if (file) {
		file->is_loaded &= !by_others;
		file->is_changed = false;
	}
	return by_others;
}

/* Returns 1 if another program has changed the file, else 0. Gives the plain size. */
static int refresh(struct node *node, struct stat *stored, uint64_t *size)
{
	struct file *file = get(node, false);
	bool is_changed;
	int err = 0;

	if (file) {
		pthread_rwlock_wrlock(&file->lock);
		/* The caller's attributes may be from before or during a write of ours. */
		if (file->is_changed || stamp_of_contents(stored) != node->content_stamp)
			err = descriptor_stat(node, stored);
	}
	is_changed = !err && was_changed_by_others(node, file, stored);
	*size = file && is_torn(file) ? file->content.end.size
				      : block_plain_size((uint64_t)stored->st_size);
	if (file) {
		pthread_rwlock_unlock(&file->lock);
		put(node);
	}
	if (!is_changed)
		return err;
	err = cache_scrub(node_id(node), 0, CACHE_WHOLE_FILE);
	if (!err)
		node->content_stamp = stamp_of_contents(stored);
	return err ? err : 1;
}

int file_describe(struct node *node, struct stat *st)
{
	uint64_t size;
	int result = refresh(node, st, &size);

	st->st_size = (off_t)size;
	return result < 0 ? result : 0;
}

/* Gets the file's key, and checks its end. Returns 1 if that is not where the kernel thinks. */
static int examine(struct node *node, struct file *file, int fd, uint64_t shown_size)
{
	struct stat stored;
	int result = 0;

	pthread_rwlock_wrlock(&file->lock);
	file->content.fd = fd;
	if (node->sound_in_visit != visit) {
		bool was_loaded = file->is_loaded;

		result = lower_stat(fd, "", &stored, NULL);
		if (!result)
			result = load(node, file, &stored);
		if (!result && !was_loaded)
			result = is_torn(file) && file->content.end.size != shown_size;
	}
	pthread_rwlock_unlock(&file->lock);
	/* It opens all the same, so that it can be overwritten. */
	return result == -EBADMSG || result == -EKEYREJECTED ? 0 : result;
}

int file_open(struct node *node, enum access access, uint64_t *size)
{
	struct stat stored;
	int fd = descriptor_hold_and_stat(node, access, &stored), result;

	if (fd < 0)
		return fd;
	result = descriptor_is_reserved(fd) ? -EMFILE : refresh(node, &stored, size);
	if (!result) {
		result = examine(node, get(node, true), fd, *size);
		if (!result)
			result = cache_open(node_id(node));
		if (!result)
			return 0;
		put(node);
	}
	descriptor_release(node);
	if (result < 0)
		return result;
	kernel_drop_attributes(node_id(node));
	return -ESTALE;
}

int file_open_new(struct node *node, int fd)
{
	struct file *file = get(node, true);

	pthread_rwlock_wrlock(&file->lock);
	file->content = (struct content){ .fd = descriptor_adopt(node, fd, ACCESS_WRITE) };
	file->is_loaded = true;
	pthread_rwlock_unlock(&file->lock);
	return cache_open(node_id(node));
}

void file_close(struct node *node)
{
	struct file *file = node->file;
	struct stat st;

	if (file->is_changed) {
		pthread_rwlock_wrlock(&file->lock);
		if (!lower_stat(file->content.fd, "", &st, NULL) &&
		    !was_changed_by_others(node, file, &st))
			node->change_stamp = stamp_of_inode(&st);
		pthread_rwlock_unlock(&file->lock);
	}
	/* The kernel frees a deleted file's pages as soon as we answer. */
	if (cache_close(node_id(node)) && !node_count_links(node))
		cache_scrub(node_id(node), 0, CACHE_WHOLE_FILE);
	put(node);
	descriptor_release(node);
}

/* With the file's lock write-held. */
static int prepare(struct node *node, struct file *file, enum file_purpose purpose)
{
	struct content *content = &file->content;
	struct stat stored;
	int err = 0;

	file->version = ++versions;
	if (purpose == FILE_TO_EMPTY) {
		unwritten_discard(&file->unwritten);
		file->is_changed = true;
		file->is_loaded = false;
		node->sound_in_visit = 0;
		return 0;
	}
	if (!file->is_loaded) {
		err = lower_stat(content->fd, "", &stored, NULL);
		if (!err)
			err = load(node, file, &stored);
	}
	if (err || purpose == FILE_TO_READ)
		return err;
	/* Blocks under the old salt would damage the new contents. A refresh is on its way. */
	if (content_was_replaced(content)) {
		file->is_changed = false;
		return -ESTALE;
	}
	file->is_changed = true;
	if (!content->end.size)
		return find_key(node, &content->end.key.key_id);
	return unwritten_flush(&file->unwritten, tree_store, content);
}

int file_lock(struct node *node, enum file_purpose purpose, struct content **content)
{
	struct file *file = node->file;
	int err;

	*content = &file->content;
	if (purpose == FILE_TO_READ) {
		pthread_rwlock_rdlock(&file->lock);
		if (file->is_loaded)
			return 0;
		pthread_rwlock_unlock(&file->lock);
	}
	pthread_rwlock_wrlock(&file->lock);
	err = prepare(node, file, purpose);
	if (err)
		pthread_rwlock_unlock(&file->lock);
	return err;
}

void file_unlock(struct node *node)
{
	pthread_rwlock_unlock(&node->file->lock);
}

int file_set_times(struct node *node, int fd, const struct timespec times[2])
{
	struct file *file = get(node, true);
	struct stat st = { 0 };
	int err;

	/* So that the new time is not taken for another program's change, nor hides one. */
	pthread_rwlock_wrlock(&file->lock);
	err = file->is_changed ? 0 : lower_stat(fd, "", &st, NULL);
	if (!err && !file->is_changed && stamp_of_contents(&st) == node->content_stamp)
		file->is_changed = true;
	if (!err)
		err = or_errno(utimensat(fd, "", times, AT_EMPTY_PATH));
	if (file->is_changed && !lower_stat(fd, "", &st, NULL))
		was_changed_by_others(node, file, &st);
	pthread_rwlock_unlock(&file->lock);
	put(node);
	return err;
}

static int write_unwritten(struct node *node)
{
	struct content *content;
	bool exists;
	int err;

	/* file_rescue() has the lock from before it acknowledges until it has written or kept. */
	pthread_rwlock_rdlock(&node->file->lock);
	exists = unwritten_exists(&node->file->unwritten);
	pthread_rwlock_unlock(&node->file->lock);
	if (!exists)
		return 0;
	err = file_lock(node, FILE_TO_CHANGE, &content);
	if (!err)
		file_unlock(node);
	return err;
}

int file_sync(struct node *node, bool data_only)
{
	int err = write_unwritten(node), fd = err ? err : descriptor_hold(node);

	if (fd < 0)
		return fd;
	err = or_errno(data_only ? fdatasync(fd) : fsync(fd));
	descriptor_release(node);
	return err ? err : folder_sync_keyfiles(node);
}

ssize_t file_read(struct node *node, uint8_t *out, size_t size, uint64_t offset)
{
	struct content *content;
	int err = file_lock(node, FILE_TO_READ, &content);
	ssize_t result;

	if (err)
		return err;
	result = content_read(content, out, size, offset);
	if (result > 0)
		err = unwritten_overlay(&node->file->unwritten, tree_store, out, (size_t)result,
					offset);
	file_unlock(node);
	return err ? err : result;
}

uint64_t file_version(struct node *node)
{
	struct file *file = node->file;
	uint64_t version;

	pthread_rwlock_rdlock(&file->lock);
	version = file->is_loaded && !unwritten_exists(&file->unwritten) ? file->version : 0;
	pthread_rwlock_unlock(&file->lock);
	return version;
}

static bool lock_unless_stuck(struct file *file)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_nsec += RESCUE_PATIENCE_NS;
	until.tv_sec += until.tv_nsec / 1000000000;
	until.tv_nsec %= 1000000000;
	return !unwritten_exists(&file->unwritten) &&
	       !pthread_rwlock_timedwrlock(&file->lock, &until);
}

void file_retain(struct node *node)
{
	get(node, true);
	node_ref(node);
	if (descriptor_hold(node) < 0)
		abort();
}

void file_let_go(struct node *node)
{
	put(node);
	descriptor_release(node);
	node_unref(node);
}

void file_rescue(struct node *node, const uint8_t *data, size_t size, uint64_t offset,
		 void (*acknowledge)(void *arg), void *arg)
{
	struct file *file = node->file;
	bool is_locked, is_written = false;

	file_retain(node);
	is_locked = lock_unless_stuck(file);
	if (is_locked) {
		acknowledge(arg);
		file->is_changed = true;
		/* Without flushing: whatever is unwritten by now is newer than this. */
		is_written = !prepare(node, file, FILE_TO_READ) &&
			     !content_write(&file->content, data, size, offset);
	}
	if (!is_written)
		unwritten_add(&file->unwritten, tree_store, data, size, offset, is_locked);
	if (is_locked)
		pthread_rwlock_unlock(&file->lock);
	else
		acknowledge(arg);
	if (is_written || atomic_exchange(&file->is_rescued, true))
		file_let_go(node);
	else
		rescued_count++;
}

static bool is_rescued(const struct node *node)
{
	return file_is_open(node) && node->file->is_rescued;
}

static bool is_deleted_and_closed(const struct node *node)
{
	struct stat st;
	bool is_closed;

	table_lock();
	is_closed = node->file->users == 1;
	table_unlock();
	return is_closed && !lower_stat(node->fd, "", &st, NULL) && !st.st_nlink;
}

void file_write_rescued(void)
{
	static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
	struct node *node;

	pthread_mutex_lock(&one_at_a_time);
	for (size_t cursor = 0; rescued_count && (node = node_next(&cursor, is_rescued));) {
		if (is_deleted_and_closed(node))
			unwritten_discard(&node->file->unwritten);
		if (!write_unwritten(node)) {
			node->file->is_rescued = false;
			rescued_count--;
			/* More may have come just before the flag was cleared. */
			if (unwritten_exists(&node->file->unwritten) &&
			    !atomic_exchange(&node->file->is_rescued, true))
				rescued_count++;
			else
				file_let_go(node);
		}
		node_unref(node);
	}
	pthread_mutex_unlock(&one_at_a_time);
}

size_t file_count_rescued(void)
{
	return rescued_count;
}
