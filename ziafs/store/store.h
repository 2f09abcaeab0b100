/* A store as a whole: its settings, and its files under zia.meta. See docs/disk-format.md. */
#pragma once

#include <sys/types.h>

#include "ziafs/store/cipher.h"

#define STORE_SETTINGS "zia.store"
#define STORE_META "zia.meta"

struct settings {
	char magic[8];
	uint8_t version[4];
	struct id store_id;
	struct sealed_key store_key;
	uint8_t waiting_key[CIPHER_PUBLIC_KEY_BYTES];
	uint8_t mac[32];
};

struct store {
	int fd;
	struct settings settings;
};

/* Opens a store and reads its settings. On failure it has logged the cause and the next step. */
MUST_CHECK int store_open(struct store *store, const char *path);

/* Makes this process the store's only user on this machine, or gives -EBUSY. */
MUST_CHECK int store_claim(int store_fd, int patience_ms);

/* Checks the settings, once the store key is in the key table. */
MUST_CHECK int store_verify(const struct store *store);

/* Completes and saves settings whose store_id and store_key are set, with that key in the table. */
MUST_CHECK int store_save_settings(struct store *store);

/* Opens a folder of zia.meta. */
MUST_CHECK int store_open_meta(int store_fd, const char *folder, bool create);
MUST_CHECK ssize_t store_load_meta(const struct store *store, const char *folder, const char *name,
				   void *data, size_t capacity);
MUST_CHECK int store_save_meta(const struct store *store, const char *folder, const char *name,
			       const void *data, size_t size);
