/* The laptops that a token answers, and the file that lists them. */
#pragma once

#include "proto/peer.h"

#define BINDINGS_FILE "token.bindings"
#define BINDINGS_FIRST_LINE "zia bindings 1\n"

enum {
	BINDINGS_MAX = 16,
};

struct binding {
	struct peer laptop;
	/* Reserved: zero in a new binding, and otherwise kept as they were read. */
	uint64_t expires_s, last_seen_s;
};

/* A laptop keeps its slot for as long as it is bound. A free slot has no name. */
struct bindings {
	struct binding slots[BINDINGS_MAX];
};

static inline bool bindings_has(const struct bindings *bindings, int slot)
{
	return bindings->slots[slot].laptop.name[0] != '\0';
}

/* No file means no laptops. Both return -EBADMSG for a damaged one. */
MUST_CHECK int bindings_load(struct bindings *bindings, int state_fd);
MUST_CHECK int bindings_parse(struct bindings *bindings, const void *bytes, size_t size);

/*
 * Adds a laptop, in place of its earlier binding, and under a new name if another has its own.
 * Returns its slot, or -EUSERS if none is free. Nothing changes unless the file is saved.
 */
MUST_CHECK int bindings_add(struct bindings *bindings, int state_fd, struct peer *laptop);

/* Returns the slot that the laptop had, or -ESRCH. Nothing changes unless the file is saved. */
MUST_CHECK int bindings_remove(struct bindings *bindings, int state_fd, const char *name);
