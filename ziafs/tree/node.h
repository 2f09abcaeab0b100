/*
 * The inodes that the kernel knows, and the way to each in the store: a parent and a stored name.
 * No plain name is kept.
 *
 * Lock order: the tree lock, a file's lock, the table lock. Only the first two are held over I/O.
 */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <uthash.h>

#include "ziafs/store/store.h"

enum {
	NODE_ROOT_ID = 1,
};

struct link {
	struct link *prev, *next; /* of the same node */
	struct link *prev_sibling, *next_sibling;
	struct node *parent, *node;
	char stored[];
};

/* What only a directory has. */
struct folder {
	struct node *node;
	struct link *children;
	struct folder *prev_idle, *next_idle; /* see descriptor.c */
	struct scan *scan;		      /* see folder.c */
	_Atomic unsigned scans_dropped;
	_Atomic int watch; /* see notices.c; 0 for none */
	_Atomic bool keyfile_is_unsynced;
	/* The name that an entry is shown under may depend on the other entries. */
	_Atomic bool has_conflicts;
	/* A listing left out a name that may become readable through a change elsewhere. */
	_Atomic bool listing_is_partial;
};

struct node {
	uint64_t ino;
	struct link *links;
	union {
		struct folder *folder;
		struct file *file; /* see file.c */
	};
	uint32_t slot, birth;
	uint32_t lookups, refs;
	int fd;
	uint32_t fd_users;
	/* Hashes of the stored inode as last seen: what says its contents changed, and anything. */
	_Atomic uint32_t content_stamp, change_stamp;
	uint16_t type;
	_Atomic uint16_t sound_in_visit; /* see file.c */
	uint8_t fd_access;
	bool is_hashed;
	UT_hash_handle hh;
};

extern const struct store *tree_store;

/* on_free() runs with the table lock held. */
MUST_CHECK int node_init(const struct store *store, void (*on_free)(struct node *node));

/* Write-held while a name is removed or moved, read-held while one is used. */
void tree_lock(bool exclusive);
void tree_unlock(void);
void table_lock(void);
void table_unlock(void);

/* Closing can wait for the disk, so this leaves it to table_unlock(). */
void table_close_later(int fd);

/* An id is never used for two nodes. One from the kernel stays valid during its request. */
uint64_t node_id(const struct node *node);
struct node *node_by_id(uint64_t id);

bool node_is(const struct node *node, const struct stat *stored, uint32_t birth);

/* The node of an entry, made if need be, with one more lookup. NULL if that would make a loop. */
struct node *node_enter(struct node *parent, const char *stored, const struct stat *st,
			uint32_t birth);

void node_forget(struct node *node, uint64_t lookups);

/* The node of a stored inode if there is one, with a reference. */
struct node *node_find(const struct stat *st, uint32_t birth);
void node_ref(struct node *node);
void node_unref(struct node *node);

/* With the tree lock write-held. */
void node_add_link(struct node *node, struct node *parent, const char *stored);
void node_drop_link(struct node *node, struct node *parent, const char *stored);

bool node_has_link(struct node *node, const struct node *parent, const char *stored);

/* How many ways to the node are known, counting no further than 2. */
int node_count_links(const struct node *node);

/* The nth way to a node: gives the parent with a reference, or NULL. */
struct node *node_link(struct node *node, size_t nth, char stored[NAME_MAX + 1]);

/* The next node from *cursor (at first 0) that passes the test, with a reference, or NULL. */
struct node *node_next(size_t *cursor, bool (*test)(const struct node *node));

/* The same for its id alone, or 0. */
uint64_t node_next_id(size_t *cursor, bool (*test)(const struct node *node));

/* Every id, from memory that a process forked after node_init() shares. */
uint64_t node_next_shared_id(size_t *cursor);
