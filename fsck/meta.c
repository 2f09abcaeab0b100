#include "fsck/meta.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "fsck/keep.h"
#include "fsck/report.h"
#include "fsck/walk.h"
#include "ziafs/store/lower.h"

/* It may be in the way of the very folder that is to keep it, so it first steps aside. */
static int evict(int parent_fd, const char *name)
{
	char aside[NAME_MAX + 1];

	snprintf(aside, sizeof(aside), "%s.%08x", name, randombytes_random());
	return renameat(parent_fd, name, parent_fd, aside) ? -errno : keep_move(parent_fd, aside);
}

/* Returns a descriptor if it is a folder. */
static int check_folder(int parent_fd, const char *name)
{
	int fd = lower_open(parent_fd, name, O_RDONLY | O_DIRECTORY);

	if (fd != -ENOTDIR && fd != -ELOOP)
		report_failure(fd < 0 ? fd : 0);
	else if (report_fault("something else is in place of a folder"))
		report_repair(evict(parent_fd, name), "taken away");
	return fd;
}

static void check_files(int fd)
{
	struct visit folder = { .fd = fd };

	report_failure(walk_list(&folder));
	for (size_t i = 0; i < folder.count; i++) {
		const struct item *item = &folder.items[i];

		/* Sync tools and file servers put hidden folders of their own everywhere. */
		if (S_ISREG(item->type) || strchr(".@", item->name[0]))
			continue;
		report_enter(NULL, item->name);
		if (report_fault("something else is in place of a file"))
			report_repair(keep_move(fd, item->name), "taken away");
		report_leave();
	}
	walk_free(&folder);
}

void meta_check(const struct store *store)
{
	static const struct {
		const char *name;
		bool has_only_files;
	} folders[] = {
		{ "repaired", false }, { "removed", false }, { "keys", true },
		{ "long", true },      { "spare", true },    { "writers", true },
	};
	int meta_fd;

	report_enter(NULL, STORE_META);
	meta_fd = check_folder(store->fd, STORE_META);
	for (size_t i = 0; meta_fd >= 0 && i < COUNT_OF(folders); i++) {
		int fd;

		report_enter(NULL, folders[i].name);
		fd = check_folder(meta_fd, folders[i].name);
		if (fd >= 0 && folders[i].has_only_files)
			check_files(fd);
		if (fd >= 0)
			close(fd);
		report_leave();
	}
	if (meta_fd >= 0)
		close(meta_fd);
	report_leave();
}
