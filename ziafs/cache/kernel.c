#include "ziafs/cache/kernel.h"

#include <fuse_lowlevel.h>
#include <string.h>

static struct fuse_session *session;

void kernel_attach(struct fuse_session *mounted)
{
	session = mounted;
}

void kernel_drop_attributes(uint64_t node_id)
{
	fuse_lowlevel_notify_inval_inode(session, node_id, -1, 0);
}

void kernel_drop_listing(uint64_t node_id)
{
	fuse_lowlevel_notify_inval_inode(session, node_id, 0, 0);
}

void kernel_drop_name(uint64_t parent_id, const char *name)
{
	fuse_lowlevel_notify_inval_entry(session, parent_id, name, strlen(name));
}

void kernel_drop_pages(uint64_t node_id, uint64_t offset, size_t size)
{
	if (size)
		fuse_lowlevel_notify_inval_inode(session, node_id, (off_t)offset, (off_t)size);
}

int kernel_store_pages(uint64_t node_id, uint64_t offset, void *data, size_t size)
{
	struct fuse_bufvec vector = FUSE_BUFVEC_INIT(size);

	vector.buf[0].mem = data;
	return fuse_lowlevel_notify_store(session, node_id, (off_t)offset, &vector,
					  FUSE_BUF_NO_SPLICE);
}

int kernel_retrieve_pages(uint64_t node_id, uint64_t offset, size_t size, void *cookie)
{
	return fuse_lowlevel_notify_retrieve(session, node_id, size, (off_t)offset, cookie);
}
