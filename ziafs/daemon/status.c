#include "ziafs/daemon/status.h"

#include <jansson.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json.h"
#include "base/paths.h"
#include "base/socket.h"
#include "base/thread.h"
#include "ziafs/cache/cache.h"
#include "ziafs/daemon/guardian.h"
#include "ziafs/daemon/state.h"
#include "ziafs/fuse/request.h"
#include "ziafs/store/keytable.h"
#include "ziafs/tree/file.h"

static const struct options *mount;
static char socket_path[PATH_MAX];
static int listen_fd;

static json_t *count_requests(void)
{
	json_t *counts = json_object();

	for (uint32_t opcode = 0; opcode < REQUEST_OPCODES; opcode++)
		if (request_name(opcode))
			json_object_set_new(counts, request_name(opcode),
					    json_integer((json_int_t)request_total(opcode)));
	return counts;
}

static char *describe(void)
{
	static const char *const sweeps[] = { "idle", "running", "done", "off", "unneeded" };
	const struct state_report report = state_report();
	const struct cache_totals cache = cache_totals();
	json_t *status = json_pack(
		"{so so si si ss ss sI sI sI sI sI sI sI sI s{ss sI} so}", "mountpoint",
		json_path(mount->mountpoint), "store", json_path(mount->store), "pid", getpid(),
		"guardian_pid", guardian->pid, "state", state_name(report.state), "reason",
		report.reason, "waiting", (json_int_t)gate_count_waiting(), "cached_bytes",
		(json_int_t)cache.plain_bytes, "sealed_bytes", (json_int_t)cache.sealed_bytes,
		"unwritten_files", (json_int_t)file_count_rescued(), "keys",
		(json_int_t)keytable_count(), "departures", (json_int_t)report.departures,
		"securing_ms", (json_int_t)report.securing_ms, "restoring_ms",
		(json_int_t)report.restoring_ms, "sweep", "state", sweeps[guardian->sweep.state],
		"bytes", (json_int_t)guardian->sweep.bytes, "requests", count_requests());
	char *text = json_dumps(status, JSON_COMPACT);

	json_decref(status);
	return must(text);
}

static void *answer_callers(void *unused)
{
	struct pollfd callers = { .fd = listen_fd, .events = POLLIN };

	while (poll(&callers, 1, -1) >= 0 || errno == EINTR) {
		int fd = socket_accept(listen_fd);
		char *text;

		if (fd < 0) {
			usleep(1000);
			continue;
		}
		text = describe();
		send(fd, text, strlen(text), MSG_NOSIGNAL);
		free(text);
		close(fd);
	}
	return NULL;
}

int status_start(const struct options *options)
{
	char name[32];
	int err;

	mount = options;
	snprintf(name, sizeof(name), PATHS_MOUNT_SOCKET "%d", getpid());
	err = paths_get(socket_path, PATHS_RUNTIME, name);
	listen_fd = err ? err : socket_listen(socket_path);
	return listen_fd < 0 ? listen_fd : thread_start(answer_callers, NULL, "status");
}

void status_stop(void)
{
	unlink(socket_path);
}
