/* Whole reads and writes, and small files. No call follows a symlink in the last component. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/util.h"

/* Reads until size bytes or the end of the file. Returns the count. */
MUST_CHECK ssize_t file_pread(int fd, void *data, size_t size, off_t offset);
MUST_CHECK int file_pwrite(int fd, const void *data, size_t size, off_t offset);

/* Reads a regular file whole. Returns its length, or -EFBIG if that is over capacity. */
MUST_CHECK ssize_t file_load(int dir_fd, const char *name, void *data, size_t capacity);

/*
 * Makes or replaces a file, mode 0600, atomically and durably. NAME may be a path; its
 * temporary twin is NAME.tmp.
 */
MUST_CHECK int file_save(int dir_fd, const char *name, const void *data, size_t size);
