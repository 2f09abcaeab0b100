/*
 * Decrypts the next stretch of a file that is being read in order, while its reader is busy with
 * the last. The kernel cannot overlap the two itself, since its reads are synchronous.
 */
#pragma once

#include "ziafs/tree/node.h"

/* As file_read(), to the desk. It may be there already. */
MUST_CHECK ssize_t ahead_read(struct node *node, size_t size, uint64_t offset);

/* Calls answer(arg), which may use the desk, and then reads on if the reader seems to. */
void ahead_answer(struct node *node, void (*answer)(void *arg), void *arg);
