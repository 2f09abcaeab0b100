#include "ziafs/daemon/orphan.h"

#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ziafs/fuse/request.h"
#include "ziafs/tree/node.h"

enum {
	PATIENCE_MS = 5000,
	POLL_MS = 5,
};

/* libfuse's session died with the server, so this speaks to the kernel itself. */
static void drop_everything(int fuse_fd)
{
	struct {
		struct fuse_out_header header;
		struct fuse_notify_inval_inode_out inode;
	} notice = { .header = { .len = sizeof(notice), .error = FUSE_NOTIFY_INVAL_INODE } };

	for (size_t cursor = 0; (notice.inode.ino = node_next_shared_id(&cursor));)
		if (write(fuse_fd, &notice, sizeof(notice)) < 0 && errno != ENOENT)
			return;
}

static bool fail_next_request(int fuse_fd)
{
	static union {
		struct fuse_in_header header;
		uint8_t bytes[REQUEST_BYTES];
	} request;
	struct fuse_out_header answer = { .len = sizeof(answer), .error = -ENOTCONN };
	ssize_t size = read(fuse_fd, &request, sizeof(request));

	if (size <= 0)
		return errno == EAGAIN || errno == ENOENT;
	answer.unique = request.header.unique;
	sodium_memzero(&request, (size_t)size);
	/* Some requests take no answer. */
	return write(fuse_fd, &answer, sizeof(answer)) > 0 || errno != ENODEV;
}

void orphan_drop_caches(int fuse_fd)
{
	struct pollfd requests = { .fd = fuse_fd, .events = POLLIN };
	uint64_t deadline_ms = clock_ms() + PATIENCE_MS;
	pid_t dropper = fork();

	if (!dropper) {
		drop_everything(fuse_fd);
		_exit(EXIT_SUCCESS);
	}
	while (dropper > 0 && !waitpid(dropper, NULL, WNOHANG)) {
		if (clock_ms() > deadline_ms)
			kill(dropper, SIGKILL);
		if (poll(&requests, 1, POLL_MS) > 0 && !fail_next_request(fuse_fd))
			usleep(POLL_MS * 1000);
	}
}
