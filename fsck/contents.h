/* The blocks of a regular file. */
#pragma once

#include "fsck/keyfiles.h"

/* The key that a file's header names. Gives -EBADMSG if it has no header. */
MUST_CHECK int contents_key(int dir_fd, const char *name, struct id *key);

/* Checks an open file of the directory, and salvages it in place. Returns whether it was sound. */
bool contents_check(struct keyfiles *keyfiles, int fd, const struct stat *st);
