#include "ziafs/tree/folder.h"

#include <fcntl.h>
#include <unistd.h>

#include "ziafs/keys/pool.h"
#include "ziafs/store/keyfile.h"
#include "ziafs/store/lower.h"
#include "ziafs/tree/descriptor.h"
#include "ziafs/tree/notices.h"
#include "ziafs/tree/stamp.h"

enum {
	RECHECK_MS = 1000,
};

static void unref_scan(struct scan *scan)
{
	if (scan && !--scan->refs) {
		directory_free(&scan->directory);
		free(scan);
	}
}

void folder_drop_scan(struct folder *folder)
{
	unref_scan(folder->scan);
	folder->scan = NULL;
	folder->scans_dropped++;
}

static uint32_t stamp_now(int fd)
{
	struct stat st;

	return lower_stat(fd, "", &st, NULL) ? 0 : stamp_of_contents(&st);
}

static bool is_current(struct scan *scan, const struct folder *folder, int fd)
{
	if (folder->watch || clock_ms() - scan->checked_ms < RECHECK_MS)
		return true;
	scan->checked_ms = clock_ms();
	return scan->stamp == stamp_now(fd);
}

static struct scan *begin_scan(struct folder *folder, int fd)
{
	struct scan *scan = must(calloc(1, sizeof(*scan)));

	scan->refs = 1;
	notices_watch(folder, fd);
	if (!folder->watch) {
		scan->checked_ms = clock_ms();
		scan->stamp = stamp_now(fd);
	}
	return scan;
}

/* Replaces the visit's scan, and the folder's unless that was dropped meanwhile. */
static int rescan(struct visit *visit)
{
	struct folder *folder = visit->node->folder;
	unsigned dropped = folder->scans_dropped;
	struct scan *scan = begin_scan(folder, visit->fd);
	int err = directory_scan(&scan->directory, tree_store, visit->fd);

	table_lock();
	unref_scan(visit->scan);
	visit->scan = scan;
	if (!err && dropped == folder->scans_dropped) {
		unref_scan(folder->scan);
		folder->scan = scan;
		scan->refs++;
	}
	table_unlock();
	folder->has_conflicts = scan->directory.key_count > 1 || scan->directory.suffixed_count;
	return err;
}

void folder_note_listed(const struct visit *visit, const char *stored)
{
	const struct directory *directory = &visit->scan->directory;

	if (name_shape(stored) != NAME_SUFFIXED)
		return;
	for (size_t i = 0; i < directory->suffixed_count; i++)
		if (!strcmp(directory->suffixed[i], stored))
			return;
	table_lock();
	folder_drop_scan(visit->node->folder);
	table_unlock();
}

int folder_enter(struct visit *visit, struct node *node)
{
	int err = 0;

	*visit = (struct visit){ .node = node, .fd = descriptor_hold(node) };
	if (visit->fd < 0)
		return visit->fd;
	table_lock();
	visit->scan = node->folder->scan;
	if (visit->scan)
		visit->scan->refs++;
	table_unlock();
	if (!visit->scan || !is_current(visit->scan, node->folder, visit->fd))
		err = rescan(visit);
	if (err)
		folder_leave(visit);
	return err;
}

void folder_leave(struct visit *visit)
{
	table_lock();
	unref_scan(visit->scan);
	table_unlock();
	descriptor_release(visit->node);
}

int folder_add_key(struct visit *visit)
{
	struct sealed_key key;
	int err = rescan(visit);

	if (err || visit->scan->directory.key_count || visit->scan->directory.has_names)
		return err;
	err = pool_take(&key);
	if (!err)
		err = keyfile_create(visit->fd, &key);
	visit->node->folder->keyfile_is_unsynced = !err;
	return err ? err : rescan(visit);
}

void folder_adopt(struct node *node, int fd, const struct id *key)
{
	struct scan *scan = begin_scan(node->folder, fd);

	scan->directory.keys = must(malloc(sizeof(*key)));
	scan->directory.keys[scan->directory.key_count++] = *key;
	node->folder->keyfile_is_unsynced = true;
	table_lock();
	unref_scan(node->folder->scan);
	node->folder->scan = scan;
	table_unlock();
	descriptor_adopt(node, fd, ACCESS_PATH);
	descriptor_release(node);
}

int folder_key(struct node *node, struct id *key)
{
	struct visit visit;
	int err = folder_enter(&visit, node);

	if (err)
		return err;
	err = directory_key(&visit.scan->directory, key);
	folder_leave(&visit);
	return err;
}

int folder_sync(struct node *node)
{
	int fd = descriptor_hold(node), err;

	if (fd < 0)
		return fd == -ESTALE ? 0 : fd;
	fd = lower_open(fd, "", O_RDONLY);
	descriptor_release(node);
	if (fd < 0)
		return fd;
	err = or_errno(fsync(fd));
	close(fd);
	if (!err)
		node->folder->keyfile_is_unsynced = false;
	return err;
}

int folder_sync_keyfiles(struct node *node)
{
	char stored[NAME_MAX + 1];
	int err = 0;

	node_ref(node);
	while (node) {
		struct node *parent = node_link(node, 0, stored);

		if (!err && S_ISDIR(node->type) && node->folder->keyfile_is_unsynced)
			err = folder_sync(node);
		node_unref(node);
		node = parent;
	}
	return err;
}
