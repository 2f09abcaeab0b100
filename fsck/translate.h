/* Plain paths to stored ones and back. Both start at the top of the store. */
#pragma once

#include "ziafs/store/store.h"

/*
 * Prints the other form of a path, whose last entry need not exist, and logs what that entry needs
 * from zia.meta. The store is unlocked. Returns the exit code.
 */
int translate_path(const struct store *store, const char *path, bool to_plain);
