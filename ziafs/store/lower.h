/* The lower file system: calls that follow no symlink, and that its owner's own modes cannot stop.
 */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/util.h"

struct fd_path {
	char text[32];
};

/* A path to an open descriptor, for calls that take none, or none opened with O_PATH. */
struct fd_path lower_fd_path(int fd);

/*
 * An empty name means fd itself. birth, if given, tells the inode from an earlier one with the
 * same number.
 */
MUST_CHECK int lower_stat(int fd, const char *name, struct stat *st, uint32_t *birth);

/*
 * Opens an entry, or with an empty name opens fd anew. Encryption must read a file to write it and
 * list a directory to enter it, so a mode such as 0200 is lifted for the moment.
 */
MUST_CHECK int lower_open(int fd, const char *name, int flags);
DIR *lower_list(int dir_fd);

/* The next entry but "." and "..". Returns 1, 0 at the end, or an error. */
MUST_CHECK int lower_next(DIR *listing, struct dirent **entry);

/* Runs action(fd, arg), and if that gives -EACCES, again with every owner's right on fd. */
MUST_CHECK int lower_as_owner(int fd, int (*action)(int fd, void *arg), void *arg);
