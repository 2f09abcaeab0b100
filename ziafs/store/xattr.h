/* Extended attributes in the user namespace. fd may be an O_PATH descriptor. */
#pragma once

#include "ziafs/store/store.h"

bool xattr_is_supported(const char *name);

MUST_CHECK int xattr_set(const struct store *store, int fd, const char *name, const void *value,
			 size_t size, int flags);
MUST_CHECK int xattr_remove(const struct store *store, int fd, const char *name);

enum {
	XATTR_ROOM = (64 << 10) + 256,
};

/* These fill secret memory, of XATTR_ROOM and 2 * XATTR_ROOM bytes, and return a length. */
MUST_CHECK ssize_t xattr_get(uint8_t *value, const struct store *store, int fd, const char *name);
MUST_CHECK ssize_t xattr_list(uint8_t *names, const struct store *store, int fd);

/* Gives -EBADMSG if a stored attribute has one of our names and is not authentic. */
MUST_CHECK int xattr_verify(const struct store *store, int fd, const char *stored_name);
