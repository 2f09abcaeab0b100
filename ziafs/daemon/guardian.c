#include "ziafs/daemon/guardian.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/secret.h"
#include "ziafs/cache/sweep.h"
#include "ziafs/daemon/hooks.h"
#include "ziafs/daemon/orphan.h"
#include "ziafs/store/epoch.h"
#include "ziafs/tree/node.h"

enum {
	ORDERS_FD = 3,
	FUSE_FD = 4,
};

struct order {
	enum {
		ORDER_HOOKS,
		ORDER_START_SWEEP,
		ORDER_STOP_SWEEP,
	} kind;
	char event[16], reason[128];
};

struct guardian_board *guardian;

static int orders_fd;

static void obey(const struct options *options)
{
	struct order order;

	while (recv(ORDERS_FD, &order, sizeof(order), 0) == sizeof(order)) {
		if (order.kind == ORDER_HOOKS)
			hooks_run(order.event, options->mountpoint, order.reason);
		else if (order.kind == ORDER_START_SWEEP)
			sweeper_start();
		else
			sweeper_call_off();
	}
}

static void guard(const struct options *options, int orders, int fuse_fd)
{
	int moved_orders = fcntl(orders, F_DUPFD, FUSE_FD + 1);
	int moved_fuse = fcntl(fuse_fd, F_DUPFD, FUSE_FD + 1);

	dup3(moved_orders, ORDERS_FD, O_CLOEXEC);
	if (dup3(moved_fuse, FUSE_FD, O_CLOEXEC) < 0)
		dup3(open("/dev/null", O_RDONLY), FUSE_FD, O_CLOEXEC);
	close_range(FUSE_FD + 1, ~0U, 0);
	if (!options->foreground)
		log_detach("ziafs");
	sweeper_init(&guardian->sweep, &tree_store->settings.store_id);
	obey(options);
	secret_wipe_arena();
	if (!guardian->has_ended) {
		log_error("the server of '%s' died; mount it again", options->mountpoint);
		orphan_drop_caches(FUSE_FD);
	}
	close(FUSE_FD);
	if (guardian->unsettled_epoch && !fork()) {
		epoch_settle(options->store, guardian->unsettled_epoch);
		_exit(EXIT_SUCCESS);
	}
	sweeper_finish(guardian->was_used, guardian->plain_bytes);
	wait(NULL);
	_exit(EXIT_SUCCESS);
}

/* A descriptor of its own: the requests that a dying server had taken must end with it. */
static int clone_connection(int fuse_fd)
{
	int fd = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	uint32_t original = (uint32_t)fuse_fd;

	if (fd >= 0 && ioctl(fd, FUSE_DEV_IOC_CLONE, &original)) {
		close(fd);
		return -1;
	}
	return fd;
}

int guardian_start(const struct options *options, int fuse_fd)
{
	int ends[2], clone_fd = clone_connection(fuse_fd);
	pid_t pid;

	guardian = mmap(NULL, sizeof(*guardian), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			-1, 0);
	if (guardian == MAP_FAILED || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	guardian->sweep.state = sweep_is_unneeded() ? SWEEP_UNNEEDED
				: options->sweep    ? SWEEP_IDLE
						    : SWEEP_OFF;
	pid = fork();
	if (pid < 0)
		return -errno;
	if (!pid)
		guard(options, ends[1], clone_fd);
	guardian->pid = pid;
	orders_fd = ends[0];
	close(ends[1]);
	if (clone_fd >= 0)
		close(clone_fd);
	return 0;
}

static void send_order(const struct order *order)
{
	if (send(orders_fd, order, sizeof(*order), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		log_error("the guardian process does not answer, so hooks and sweeps do not run");
}

void guardian_run_hooks(const char *event, const char *reason)
{
	struct order order = { .kind = ORDER_HOOKS };

	snprintf(order.event, sizeof(order.event), "%s", event);
	snprintf(order.reason, sizeof(order.reason), "%s", reason);
	send_order(&order);
}

void guardian_sweep(bool wanted)
{
	if (sweeper_is_allowed(&guardian->sweep))
		send_order(
			&(struct order){ .kind = wanted ? ORDER_START_SWEEP : ORDER_STOP_SWEEP });
}
