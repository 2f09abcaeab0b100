/* A walk over stored directories. It holds one of them open at a time, so depth is no limit. */
#pragma once

#include <sys/stat.h>

#include "base/util.h"

struct item {
	ino_t inode;
	mode_t type;
	char *name;
};

/* An open directory and its entries, in the order of their inodes, which disks read fastest. */
struct visit {
	int fd;
	bool is_top;
	struct stat st;
	struct item *items;
	size_t count;
};

/* Lists visit->fd. */
MUST_CHECK int walk_list(struct visit *visit);
void walk_free(struct visit *visit);

/*
 * Calls visitor() for the top directory and for each that it names to walk_descend(), with the
 * report's place set to it. One that cannot be listed goes to on_failure(), if there is one.
 */
MUST_CHECK int walk(int top_fd, void (*visitor)(const struct visit *visit),
		    void (*on_failure)(int err));
void walk_descend(const char *plain, const char *stored);

/* Around a change to a directory or a file: lets its owner write, then puts mode and times back. */
void walk_begin_edit(int fd, struct stat *before);
void walk_end_edit(int fd, const struct stat *before);
