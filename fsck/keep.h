/*
 * Whatever a repair replaces goes to a folder of its own in zia.meta/repaired, under a number. The
 * folder's index gives the stored path of each, which is the report's present place.
 */
#pragma once

#include "ziafs/store/store.h"

void keep_begin(const struct store *store);

/* Takes an entry out of its directory. */
MUST_CHECK int keep_move(int dir_fd, const char *name);

/* These are durable when they return. */
MUST_CHECK int keep_copy(int fd);
MUST_CHECK int keep_bytes(const void *data, size_t size);

/* Before something is renamed over a name: copies a file, and moves anything else. */
MUST_CHECK int keep_before_replacing(int dir_fd, const char *name);
