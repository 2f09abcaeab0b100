/* The keys of the directory that is being visited. */
#pragma once

#include "fsck/walk.h"
#include "ziafs/store/directory.h"

struct keyfiles {
	const struct store *store;
	const struct visit *visit;
	/* Only keys that open, whether or not their keyfiles are sound. */
	struct directory directory;
	unsigned failed_searches;
};

/* Checks each keyfile. End with directory_free(). */
void keyfiles_check(struct keyfiles *keyfiles, const struct store *store,
		    const struct visit *visit);

/* Looks for a key whose keyfile is lost, given a name that none of the others opens. */
void keyfiles_recover(struct keyfiles *keyfiles, const struct item *item);

/* The key for what a repair writes. It is made if the directory has none. */
MUST_CHECK int keyfiles_need_key(struct keyfiles *keyfiles, struct id *key);
