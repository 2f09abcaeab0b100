/* One stored directory: its set of keys, and the names under them. */
#pragma once

#include <sys/stat.h>

#include "ziafs/store/name.h"

/* What a pass over a directory's entries found. It holds nothing secret, and never changes. */
struct directory {
	struct id *keys; /* in order */
	size_t key_count;
	char **suffixed; /* stored names that may be conflict copies */
	size_t suffixed_count;
	bool has_names;
};

MUST_CHECK int directory_scan(struct directory *directory, const struct store *store, int fd);
void directory_free(struct directory *directory);

/* The key for new names. Gives -EBADMSG if the directory has none that opens. */
MUST_CHECK int directory_key(const struct directory *directory, struct id *key);

/*
 * Finds the entry with a plain name, and stats it. On -ENOENT, stored is the name to create it
 * under. A directory with neither keys nor names gives -ENOENT too, and an empty stored name.
 */
MUST_CHECK int directory_find(const struct directory *directory, const struct store *store, int fd,
			      const char *plain, struct stored_name *stored, struct stat *st,
			      uint32_t *birth);

/* The plain name of an entry. Gives -ENOENT for a stray, -EBADMSG if it only looks like ours. */
MUST_CHECK int directory_plain_name(const struct directory *directory, const struct store *store,
				    int fd, const char *stored, struct name *plain);

/* Makes a directory with a key. Returns an O_PATH descriptor. */
MUST_CHECK int directory_make(int parent_fd, const char *stored, mode_t mode,
			      const struct sealed_key *key);

/*
 * Removes a directory that shows no entries, or with a replacement, renames that over it. One that
 * holds strays is moved to zia.meta/removed instead.
 */
struct replacement {
	int dir_fd;
	const char *stored;
};
MUST_CHECK int directory_remove(const struct store *store, int parent_fd, const char *stored,
				const struct replacement *replacement);
