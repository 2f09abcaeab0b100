/*
 * The contents of one regular file. The caller lets readers run together and writers alone. A
 * call that fails for want of a key can be repeated.
 */
#pragma once

#include "ziafs/store/ending.h"

enum {
	CONTENT_IO_MAX = 256 << 10,
};

struct content {
	int fd;
	struct ending end;
	/* The epoch in which an empty file got its first block, if this process saw that. */
	uint64_t first_epoch;
};

/* Before an empty file is written, the caller sets end.key.key_id. */
MUST_CHECK int content_load(struct content *content, uint64_t stored_size);

/* Returns the count of bytes, which is short only at the end of the file. */
MUST_CHECK ssize_t content_read(const struct content *content, uint8_t *out, size_t size,
				uint64_t offset);
MUST_CHECK int content_write(struct content *content, const uint8_t *data, size_t size,
			     uint64_t offset);
MUST_CHECK int content_truncate(struct content *content, uint64_t size);

/* As fallocate(2), and lseek(2) with SEEK_DATA or SEEK_HOLE. */
MUST_CHECK int content_allocate(struct content *content, int mode, uint64_t offset,
				uint64_t length);
MUST_CHECK off_t content_seek(const struct content *content, uint64_t offset, int whence);

/* Whether another program has put other contents in the file since it was loaded. */
bool content_was_replaced(const struct content *content);
