/* Checking and repairing a store. See docs/repair.md. */
#pragma once

#include <stdbool.h>

/* Call after secret_init(). Returns the exit code. */
int fsck_run(const char *path, bool repair);
