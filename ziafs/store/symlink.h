/* The targets of symbolic links. */
#pragma once

#include <limits.h>

#include "ziafs/store/store.h"

/* Gives the stored form of a target, saving it in the store if it is too long for a link. */
MUST_CHECK int symlink_encrypt(char stored[PATH_MAX], const struct store *store,
			       const struct id *key, const char *target);

/* Each takes the link as a directory and a name, or as an O_PATH descriptor and "". */
MUST_CHECK int symlink_read(char target[PATH_MAX], const struct store *store, int fd,
			    const char *name);
off_t symlink_plain_size(const struct store *store, int fd, const char *name, off_t stored_size);

/* The key that a link names, and its file in zia.meta/long or else "". */
MUST_CHECK int symlink_needs(struct id *key, char long_name[NAME_MAX + 1],
			     const struct store *store, int fd, const char *name);
