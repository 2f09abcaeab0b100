/* A request as the kernel sends it, and the one that this thread is serving. */
#pragma once

#include <linux/fuse.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/util.h"

struct fuse_session;

enum {
	REQUEST_DATA_MAX = 256 << 10,
	REQUEST_BYTES = REQUEST_DATA_MAX + 4096,
	REQUEST_OPCODES = 64,
};

/* A thread's secret memory for serving requests. */
struct desk {
	union {
		struct fuse_in_header header;
		uint8_t bytes[REQUEST_BYTES];
	} in;
	uint8_t out[REQUEST_DATA_MAX];
};

extern _Thread_local struct desk *desk;

void request_init(struct fuse_session *mounted);

/* Gives this thread a desk. */
void request_take_desk(void);
void request_wipe_desk(void);

/* Counts the requests served on it, and its wipes. */
uint64_t request_desk_uses(void);

/* What follows the header. */
const void *request_body(const struct fuse_in_header *header);

/* Serves the request on the desk. Returns false if it has to wait, and so was not answered. */
bool request_serve(void);
void request_postpone(void);

void request_fail(uint64_t unique, int err);

/* Whether a request carries names or data. */
bool request_has_secrets(uint32_t opcode);

/* For status. The name is NULL for what we do not serve. */
void request_count(uint32_t opcode);
uint64_t request_total(uint32_t opcode);
const char *request_name(uint32_t opcode);
