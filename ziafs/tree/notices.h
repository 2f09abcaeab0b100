/* Collects the kernel's notices (inotify) of changes in stored directories, our own included. */
#pragma once

#include "ziafs/tree/node.h"

struct noticed_name {
	UT_hash_handle hh;
	char stored[];
};

/* What has happened in one directory. */
struct notice {
	struct node *node; /* with a reference */
	struct noticed_name *names;
	bool everything; /* too much to list */
	UT_hash_handle hh;
};

/* On a file system that others can change unseen, such as NFS, nothing will be watched. */
void notices_init(int store_fd);

/* Sets folder->watch, unless watches have run out. */
void notices_watch(struct folder *folder, int fd);

/* With the table lock held. */
void notices_unwatch(struct folder *folder);

/* Waits for changes, and goes on collecting them until wanted() holds, but for a moment at least.
 */
struct notice *notices_collect(bool (*wanted)(void));
void notices_free(struct notice *notices);
