/* The extended attributes of an open file or directory. */
#pragma once

#include "ziafs/store/store.h"

void attributes_check(const struct store *store, int fd);
