/* Finding, making, moving and removing names. A call that fails for want of a key did nothing. */
#pragma once

#include "ziafs/tree/folder.h"

/* A node with one more lookup, and its plain attributes. */
struct entry {
	struct node *node;
	struct stat st;
};

/* Who is making something. */
struct maker {
	uid_t uid;
	gid_t gid;
};

MUST_CHECK int entry_init(const struct store *store);

/* Turns a node's stored attributes into plain ones. */
MUST_CHECK int entry_describe(struct node *node, struct stat *st);

MUST_CHECK int entry_look_up(struct entry *entry, struct node *parent, const char *name);
MUST_CHECK int entry_by_stored_name(struct entry *entry, const struct visit *parent,
				    const char *stored);

struct recipe {
	struct maker maker;
	mode_t mode; /* with the type; 0 for a hard link */
	dev_t device;
	const char *target;
	struct node *original;
	bool open; /* a regular file, left open as by file_open() */
};
MUST_CHECK int entry_make(struct entry *entry, struct node *parent, const char *name,
			  const struct recipe *recipe);

MUST_CHECK int entry_remove(struct node *parent, const char *name, bool is_directory);
MUST_CHECK int entry_rename(struct node *parent, const char *name, struct node *new_parent,
			    const char *new_name, unsigned flags);
