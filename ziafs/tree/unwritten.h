/*
 * Dirty pages that could not be written, because the disk was full or stuck. They stay here,
 * encrypted to the waiting key, in the order in which they are to be written.
 */
#pragma once

#include "ziafs/store/content.h"
#include "ziafs/store/store.h"

struct unwritten;

/* Whether all files together have so little that more may be added by choice. */
bool unwritten_has_room(void);

/* is_oldest puts it first. */
void unwritten_add(struct unwritten **list, const struct store *store, const uint8_t *data,
		   size_t size, uint64_t offset, bool is_oldest);
bool unwritten_exists(struct unwritten *const *list);

/* With the file's lock read-held: lays the list over bytes that were just read. */
MUST_CHECK int unwritten_overlay(struct unwritten *const *list, const struct store *store,
				 uint8_t *out, size_t size, uint64_t offset);

/* With it write-held: writes and removes as much as it can. */
MUST_CHECK int unwritten_flush(struct unwritten **list, const struct store *store,
			       struct content *content);
void unwritten_discard(struct unwritten **list);
