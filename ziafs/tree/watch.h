/* Keeps the kernel's caches true when other programs, such as a sync tool, change the store. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

/* Changes are acted on only while is_unlocked() holds, since that takes keys. */
MUST_CHECK int watch_start(bool (*is_unlocked)(void));

/* Wipes the one plain name that it may hold. */
void watch_wipe(void);
