/* One name under one key. */
#pragma once

#include <limits.h>

#include "ziafs/store/store.h"

struct name {
	char text[NAME_MAX + 1];
};

struct stored_name {
	char text[NAME_MAX + 1];
	/* For a long name, the ciphertext that text stands for. */
	size_t long_size;
	uint8_t sealed[CIPHER_TAG_BYTES + NAME_MAX + 1];
};

enum name_shape {
	NAME_STRAY,
	NAME_REGULAR,
	NAME_SUFFIXED,
};

/* What a stored name may be, going by its spelling alone. */
enum name_shape name_shape(const char *stored);

MUST_CHECK int name_encrypt(struct stored_name *stored, const struct id *key, const char *plain);

/* A conflict copy comes out with its suffix. */
MUST_CHECK int name_decrypt(struct name *plain, const struct store *store, const struct id *key,
			    const char *stored);

/* Appends a suffix, shortening the name to make room. */
void name_append(struct name *name, const char *suffix);

/* A long name is saved before an entry gets it. It stays: a copy elsewhere may have it too. */
MUST_CHECK int name_save(const struct store *store, const struct stored_name *stored);
