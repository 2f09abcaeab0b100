/* The two places where a sealed key is stored: its batch, and its directory's keyfile. */
#pragma once

#include "ziafs/store/store.h"

#define KEYFILE_PREFIX "zia.key."

enum {
	BATCH_KEYS = 128,
	BATCH_ID_BYTES = ID_BYTES - 1,
};

struct batch {
	size_t count;
	struct sealed_key sealed[BATCH_KEYS];
};

struct keyfile_name {
	char text[sizeof(KEYFILE_PREFIX) + 2 * sizeof(struct id)];
};

/* Starts a new batch: fills in its key ids. */
void batch_name_keys(struct batch *batch, size_t count);
MUST_CHECK int batch_save(const struct store *store, const struct batch *batch);

/* Loads the batch that a key belongs to, less the seals that are not this store's to use. */
MUST_CHECK int batch_load(const struct store *store, const struct id *member, struct batch *batch);

/* Whether a name in zia.meta/keys is a batch's, and if so the id of its first key. */
bool batch_parse_name(const char *name, struct id *first);

struct keyfile_name keyfile_name(const struct id *id);
bool keyfile_parse_name(const char *name, struct id *id);
MUST_CHECK int keyfile_create(int dir_fd, const struct sealed_key *sealed);

/* Gives -EBADMSG unless it holds a seal of that id and of the store's audience. */
MUST_CHECK int keyfile_load(const struct store *store, int dir_fd, const struct id *id,
			    struct sealed_key *sealed);

/* The name in zia.meta/keys of the batch that a key belongs to. */
struct keyfile_name batch_file_name(const struct id *member);
