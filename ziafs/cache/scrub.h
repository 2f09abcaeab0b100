/* Private to cache/: takes pages out of the kernel's cache and overwrites the memory they were in.
 */
#pragma once

#include "ziafs/cache/ledger.h"

/* Drops ledger.lock meanwhile. For an open file, only the janitor may call it. */
void scrub_chunk(struct chunk *chunk);

bool scrub_is_over_limit(void);

/* The thread that scrubs doomed chunks, and the oldest when there are too many. */
void *scrub_janitor(void *unused);
