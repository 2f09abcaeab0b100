#include "ziafs/tree/notices.h"

#include <linux/magic.h>
#include <poll.h>
#include <stdalign.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "ziafs/store/lower.h"

enum {
	CHANGES = IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB,
	/* The kernel's queue is emptied this often while things change, lest it overflow. */
	DRAIN_MS = 25,
	DRAINS_PER_BATCH = 8,
	UNWANTED_DRAIN_MS = 250,
	NAMES_MAX = 1 << 16,
};

struct watch {
	int id;
	struct folder *folder;
	UT_hash_handle hh;
};

static int inotify = -1;
static struct watch *watches; /* under the table lock */

void notices_init(int store_fd)
{
	static const uint32_t shared[] = { NFS_SUPER_MAGIC,  FUSE_SUPER_MAGIC, CIFS_SUPER_MAGIC,
					   SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC, V9FS_MAGIC,
					   AFS_FS_MAGIC,     AFS_SUPER_MAGIC,  OCFS2_SUPER_MAGIC };
	struct statfs lower;

	if (fstatfs(store_fd, &lower))
		return;
	for (size_t i = 0; i < COUNT_OF(shared); i++)
		if ((uint32_t)lower.f_type == shared[i])
			return;
	inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

void notices_watch(struct folder *folder, int fd)
{
	struct watch *watch;
	int id;

	if (folder->watch || inotify < 0)
		return;
	id = inotify_add_watch(inotify, lower_fd_path(fd).text, CHANGES | IN_EXCL_UNLINK);
	if (id < 0)
		return;
	table_lock();
	HASH_FIND_INT(watches, &id, watch);
	if (!watch) {
		watch = must(calloc(1, sizeof(*watch)));
		watch->id = id;
		watch->folder = folder;
		HASH_ADD_INT(watches, id, watch);
		folder->watch = id;
	}
	table_unlock();
}

void notices_unwatch(struct folder *folder)
{
	struct watch *watch;
	int id = folder->watch;

	HASH_FIND_INT(watches, &id, watch);
	if (!watch)
		return;
	inotify_rm_watch(inotify, id);
	HASH_DEL(watches, watch);
	free(watch);
}

static struct notice *notice_for(struct notice **notices, struct node *node)
{
	struct notice *notice;

	HASH_FIND_PTR(*notices, &node, notice);
	if (!notice) {
		notice = must(calloc(1, sizeof(*notice)));
		notice->node = node;
		node->refs++;
		HASH_ADD_PTR(*notices, node, notice);
	}
	return notice;
}

static void record(struct notice **notices, const struct inotify_event *event, size_t *names)
{
	struct noticed_name *name;
	struct notice *notice;
	struct watch *watch;
	size_t length;

	for (watch = watches; (event->mask & IN_Q_OVERFLOW) && watch; watch = watch->hh.next)
		notice_for(notices, watch->folder->node)->everything = true;
	HASH_FIND_INT(watches, &event->wd, watch);
	if (!watch || (event->mask & IN_IGNORED))
		return;
	notice = notice_for(notices, watch->folder->node);
	notice->everything |= *names >= NAMES_MAX;
	if (!event->len || notice->everything)
		return;
	length = strlen(event->name);
	HASH_FIND(hh, notice->names, event->name, length, name);
	if (name)
		return;
	name = must(calloc(1, sizeof(*name) + length + 1));
	memcpy(name->stored, event->name, length);
	HASH_ADD(hh, notice->names, stored, length, name);
	++*names;
}

static void drain(struct notice **notices, size_t *names)
{
	static alignas(struct inotify_event) char buffer[16 << 10];
	ssize_t size;

	while ((size = read(inotify, buffer, sizeof(buffer))) > 0) {
		for (const char *at = buffer; at < buffer + size;) {
			const struct inotify_event *event = (const struct inotify_event *)at;

			table_lock();
			record(notices, event, names);
			table_unlock();
			at += sizeof(*event) + event->len;
		}
	}
}

struct notice *notices_collect(bool (*wanted)(void))
{
	struct pollfd changes = { .fd = inotify, .events = POLLIN };
	struct notice *notices = NULL;
	size_t names = 0;

	poll(&changes, 1, -1);
	for (int drains = 0; drains < DRAINS_PER_BATCH || !wanted(); drains++) {
		drain(&notices, &names);
		usleep(1000 * (drains < DRAINS_PER_BATCH ? DRAIN_MS : UNWANTED_DRAIN_MS));
	}
	return notices;
}

void notices_free(struct notice *notices)
{
	struct notice *notice = notices;

	HASH_CLEAR(hh, notices);
	while (notice) {
		struct notice *later = notice->hh.next;
		struct noticed_name *name = notice->names;

		HASH_CLEAR(hh, notice->names);
		while (name) {
			struct noticed_name *next = name->hh.next;

			free(name);
			name = next;
		}
		node_unref(notice->node);
		free(notice);
		notice = later;
	}
}
