#include "ziafs/fuse/ahead.h"

#include "ziafs/fuse/request.h"
#include "ziafs/tree/file.h"

enum {
	WORTHWHILE_BYTES = 64 << 10,
};

/* What this thread expects to be asked next. A version of 0 means that it is not on the desk. */
static _Thread_local struct {
	uint64_t node_id, offset, version, desk_use;
	size_t size;
	ssize_t result;
	bool is_streaming;
} next;

ssize_t ahead_read(struct node *node, size_t size, uint64_t offset)
{
	bool follows = next.node_id == node_id(node) && next.offset == offset &&
		       next.desk_use + 1 == request_desk_uses();
	bool is_ready =
		follows && next.size == size && next.version && next.version == file_version(node);
	ssize_t result = is_ready ? next.result : file_read(node, desk->out, size, offset);

	next.is_streaming = follows && size >= WORTHWHILE_BYTES && result == (ssize_t)size;
	next.node_id = node_id(node);
	next.offset = offset + size;
	next.size = size;
	next.version = 0;
	next.desk_use = request_desk_uses();
	return result;
}

void ahead_answer(struct node *node, void (*answer)(void *arg), void *arg)
{
	uint64_t version;

	if (next.is_streaming)
		file_retain(node);
	answer(arg);
	if (!next.is_streaming)
		return;
	version = file_version(node);
	next.result = file_read(node, desk->out, next.size, next.offset);
	next.version = next.result > 0 ? version : 0;
	file_let_go(node);
}
