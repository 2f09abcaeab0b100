/*
 * Memory for keys and plaintext: one arena that is locked, left out of core dumps, and wiped as
 * it is freed. The arena is shared with forked children, so that one can wipe it after its
 * parent is killed; a child must not allocate from it.
 */
#pragma once

#include <stddef.h>

#include "base/util.h"

/*
 * Call first. Starts libsodium, forbids core dumps and tracing, and locks an arena of that size.
 * On failure it has logged the cause and the next step.
 */
MUST_CHECK int secret_init(size_t arena_bytes);

/* Zeroed memory, or NULL when the arena is full. Safe from any thread. */
MUST_CHECK void *secret_alloc(size_t size);
MUST_CHECK void *secret_realloc(void *secret, size_t size);
void secret_free(void *secret);

/* Wipes the whole arena. Nothing in it may be used afterwards. */
void secret_wipe_arena(void);

/* Clears the vector registers, which the kernel saves to RAM whenever a thread sleeps. */
void secret_wipe_registers(void);

/* Clears those, and the stack below the caller, where libraries leave key material. */
void secret_wipe_traces(void);
