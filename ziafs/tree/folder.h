/* Directories in use: their descriptor, and what a scan of each found. */
#pragma once

#include "ziafs/store/directory.h"
#include "ziafs/tree/node.h"

struct scan {
	struct directory directory;
	unsigned refs;
	/* For a directory that cannot be watched. */
	_Atomic uint64_t checked_ms;
	uint32_t stamp;
};

/* A directory for the length of one operation. */
struct visit {
	struct node *node;
	int fd;
	struct scan *scan;
};

MUST_CHECK int folder_enter(struct visit *visit, struct node *node);
void folder_leave(struct visit *visit);

/* Gives a key to a directory that a crash left without one, and with nothing in it. */
MUST_CHECK int folder_add_key(struct visit *visit);

/* For a directory just made, so that it needs no scan. It takes the descriptor over. */
void folder_adopt(struct node *node, int fd, const struct id *key);

MUST_CHECK int folder_key(struct node *node, struct id *key);

MUST_CHECK int folder_sync(struct node *node);

/* Makes durable the names of the new keyfiles on the way to a node. The batches have the rest. */
MUST_CHECK int folder_sync_keyfiles(struct node *node);

/* For an entry that a listing met: a lookup must find it, though no notice has come yet. */
void folder_note_listed(const struct visit *visit, const char *stored);

/* Has the directory scanned again at its next use. With the table lock held. */
void folder_drop_scan(struct folder *folder);
