/*
 * A node's one descriptor in the store. It is open while in use, for the directories used last,
 * and for an inode that has lost its names: so a million nodes fit under a limit of 1,024.
 */
#pragma once

#include "ziafs/tree/node.h"

enum access {
	ACCESS_PATH,
	ACCESS_READ,
	ACCESS_WRITE,
};

/*
 * Returns the descriptor, which may be O_PATH, or -ESTALE if no known name leads to the inode. Not
 * with the tree lock write-held.
 */
MUST_CHECK int descriptor_hold(struct node *node);

/* The same, good for at least that access. */
MUST_CHECK int descriptor_hold_and_stat(struct node *node, enum access access, struct stat *st);

/* The same, given a descriptor of the inode, which it takes over. */
int descriptor_adopt(struct node *node, int fd, enum access access);

void descriptor_release(struct node *node);

/* Stats the stored inode. */
MUST_CHECK int descriptor_stat(struct node *node, struct stat *st);

/* For a node that is being freed. */
void descriptor_forget(struct node *node);

/* For a directory. */
void descriptor_close_if_idle(struct node *node);

/* Open files must leave the last few, or nothing could be written, looked up or asked. */
bool descriptor_is_reserved(int fd);
