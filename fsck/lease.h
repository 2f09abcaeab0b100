/* A check can take hours, and must not hold keys once their owner has left. */
#pragma once

#include "ziafs/store/store.h"

/* From now on a departure, or a signal that ends the program, wipes the keys and ends it at once.
 */
MUST_CHECK int lease_enforce(const struct store *store);
