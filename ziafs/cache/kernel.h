/* The kernel's caches of this mount, as far as FUSE lets us reach them. */
#pragma once

#include <stddef.h>

#include "base/util.h"

struct fuse_session;

void kernel_attach(struct fuse_session *mounted);

void kernel_drop_attributes(uint64_t node_id);

/* Also drops the attributes. */
void kernel_drop_listing(uint64_t node_id);

/* Waits for the directory's lock, which a request that we have not answered may hold. */
void kernel_drop_name(uint64_t parent_id, const char *name);

/*
 * Writes back, unmaps and frees pages, without wiping them. It waits for each page's lock, which a
 * READ or WRITE that we have not answered may hold.
 */
void kernel_drop_pages(uint64_t node_id, uint64_t offset, size_t size);

MUST_CHECK int kernel_store_pages(uint64_t node_id, uint64_t offset, void *data, size_t size);

/* The pages, up to the first that is missing, come back as a request that carries the cookie. */
MUST_CHECK int kernel_retrieve_pages(uint64_t node_id, uint64_t offset, size_t size, void *cookie);
