#include "fsck/attributes.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include "fsck/keep.h"
#include "fsck/report.h"
#include "fsck/walk.h"
#include "ziafs/store/lower.h"
#include "ziafs/store/xattr.h"

static int take_away(int fd, void *name)
{
	static uint8_t value[XATTR_SIZE_MAX];
	ssize_t size = fgetxattr(fd, name, value, sizeof(value));
	int err = size < 0 ? -errno : keep_bytes(value, (size_t)size);
	struct stat before;

	if (err)
		return err;
	walk_begin_edit(fd, &before);
	err = or_errno(fremovexattr(fd, name));
	walk_end_edit(fd, &before);
	return err;
}

void attributes_check(const struct store *store, int fd)
{
	static char names[XATTR_LIST_MAX];
	/* Most have none, and asking for the size spares the kernel a large buffer. */
	ssize_t size = flistxattr(fd, NULL, 0);

	if (size > 0)
		size = flistxattr(fd, names, sizeof(names));
	if (size < 0 && errno != ENOTSUP)
		report_failure(-errno);
	for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1) {
		int err = xattr_verify(store, fd, names + at);

		if (err != -EBADMSG)
			report_failure(err == -ENODATA ? 0 : err);
		else if (report_fault("the extended attribute stored as %s is damaged", names + at))
			report_repair(lower_as_owner(fd, take_away, names + at), "taken away");
	}
}
