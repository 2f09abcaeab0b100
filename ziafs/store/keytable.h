/*
 * The directory keys that this process holds. They rest encrypted under the hash of a large
 * prekey, and only keys derived from them come out.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/util.h"
#include "proto/keys.h"

MUST_CHECK int keytable_init(void);

/* on_missing() is told of each key that is needed and not here. It must not call back. */
void keytable_on_missing(void (*on_missing)(const struct id *id));

/* Adds the keys for which usable[i] holds (NULL: all). */
void keytable_put(const struct sealed_key *sealed, const struct key *keys, const bool *usable,
		  size_t count);

/* Notes that a key cannot be had. That is forgotten soon, since it may be on its way. */
void keytable_refuse(const struct id *id);

/* Remembers a seal found in a keyfile, for when the batch does not have it. */
void keytable_put_spare(const struct sealed_key *sealed);
bool keytable_get_spare(const struct id *id, struct sealed_key *sealed);

bool keytable_has(const struct id *id);
size_t keytable_count(void);

/* Returns 0, -ENOKEY after telling on_missing(), or -EKEYREJECTED if the key was refused. */
MUST_CHECK int keytable_need(const struct id *id);

/* Fails as keytable_need() does. The caller wipes the result and its own traces. */
MUST_CHECK int keytable_derive(void *out, size_t size, const struct id *id, const char *label,
			       const void *context, size_t context_size);

/* Wipes the prekey's hash, until the next use. */
void keytable_rest(void);
void keytable_wipe(void);
