/* mount.ziafs: checks all that it can in the foreground, then mounts and serves. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "base/secret.h"
#include "ziafs/cache/cache.h"
#include "ziafs/cache/kernel.h"
#include "ziafs/daemon/guardian.h"
#include "ziafs/daemon/mountpoint.h"
#include "ziafs/daemon/state.h"
#include "ziafs/daemon/status.h"
#include "ziafs/fuse/ops.h"
#include "ziafs/fuse/request.h"
#include "ziafs/fuse/workers.h"
#include "ziafs/keys/direct.h"
#include "ziafs/keys/keyring.h"
#include "ziafs/keys/pool.h"
#include "ziafs/store/epoch.h"
#include "ziafs/tree/file.h"
#include "ziafs/tree/watch.h"

enum {
	/* A desk for each worker and for the gate, and then OpenSSL's heap and the keys. */
	ARENA_BYTES = (WORKERS_MAX + 1) * sizeof(struct desk) + DIRECT_ARENA_BYTES,
	SEARCH_MS = 2500,
};

static struct options options;
static struct store store;
static int report_fd = -1;

/* Returns in a child. The parent exits with what that reports, or with failure if it dies. */
static void go_to_background(void)
{
	uint8_t code = EXIT_FAILURE;
	int ends[2];
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) || (child = fork()) < 0) {
		log_error("cannot start the server: %s", strerror(errno));
		exit(EXIT_FAILURE);
	}
	close(ends[child ? 1 : 0]);
	if (child)
		_exit(read(ends[0], &code, 1) == 1 ? code : EXIT_FAILURE);
	report_fd = ends[1];
	setsid();
}

static void report(uint8_t code)
{
	if (report_fd >= 0 && write(report_fd, &code, 1) == 1)
		close(report_fd);
	report_fd = -1;
}

static void on_settled(void)
{
	const struct state_report state = state_report();

	if (state.state == STATE_LOCKED)
		log_info("'%s' is mounted but locked: %s", options.mountpoint, state.reason);
	if (!options.foreground)
		log_detach("ziafs");
	report(EXIT_SUCCESS);
}

/* Returns a connection that watches the token, having waited for keyiod's first verdict. */
static int find_token(struct presence_event *event)
{
	uint64_t deadline_ms = clock_ms() + SEARCH_MS;
	struct pollfd news = { .fd = client_connect(true), .events = POLLIN };
	int err = news.fd < 0 ? news.fd : client_watch(news.fd, &store.settings.store_key.audience);

	*event = (struct presence_event){ .presence = PRESENCE_SEARCHING };
	while (!err && event->presence == PRESENCE_SEARCHING && clock_ms() < deadline_ms)
		if (poll(&news, 1, 100) > 0)
			err = client_next_event(news.fd, event);
	if (!err && event->presence == PRESENCE_UNPAIRED)
		err = -ENXIO;
	if (!err && event->presence == PRESENCE_WRONG_TOKEN)
		err = -EACCES;
	return err ? err : news.fd;
}

static void log_for_fuse(enum fuse_log_level level, const char *format, va_list args)
	__attribute__((format(printf, 2, 0)));

static void log_for_fuse(enum fuse_log_level level, const char *format, va_list args)
{
	char text[512];

	vsnprintf(text, sizeof(text), format, args);
	if (level < FUSE_LOG_DEBUG)
		log_error("%.*s", (int)strcspn(text, "\n"), text);
}

static struct fuse_session *make_session(void)
{
	struct fuse_lowlevel_ops ops = { 0 };
	char source[PATH_MAX + 8], *fixed = NULL;
	struct fuse_session *session;

	snprintf(source, sizeof(source), "fsname=%s", options.store);
	fuse_opt_add_opt(&fixed, "-odefault_permissions,subtype=ziafs");
	fuse_opt_add_opt_escaped(&fixed, source);
	fuse_opt_add_arg(&options.for_fuse, fixed);
	free(fixed);
	ops_fill(&ops);
	fuse_set_log_func(log_for_fuse);
	session = fuse_session_new(&options.for_fuse, &ops, sizeof(ops), NULL);
	fuse_opt_free_args(&options.for_fuse);
	if (!session)
		log_hint("see 'mount.ziafs --help' for the options");
	return session;
}

static int start_threads(struct fuse_session *session)
{
	struct rlimit files;
	int err = state_init();

	kernel_attach(session);
	request_init(session);
	umask(0);
	/* The guardian gets a copy of this stack. */
	secret_wipe_traces();
	if (!err)
		err = or_errno(chdir("/"));
	if (!err)
		err = entry_init(&store);
	if (!err)
		err = guardian_start(&options, fuse_session_fd(session));
	/* Each file that a program has open takes one of our descriptors. */
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	if (!err)
		err = keyring_start(&store, state_poke);
	if (!err)
		err = pool_init(&store, gate_retry);
	if (!err)
		err = cache_init(&store.settings.store_key.id, options.cache_bytes, state_poke);
	if (!err)
		err = gate_start(options.policy);
	if (!err)
		err = watch_start(gate_is_open);
	if (!err)
		err = status_start(&options);
	return err ? err : workers_start(fuse_session_fd(session), state_note_unmounted);
}

static void finish(bool is_unmounted)
{
	if (file_count_rescued())
		log_error("%zu files had changes that could not be written, and now are lost",
			  file_count_rescued());
	status_stop();
	if (!is_unmounted)
		mountpoint_detach(options.mountpoint);
	guardian->unsettled_epoch = epoch_close();
	guardian->has_ended = true;
}

static int serve(void)
{
	struct fuse_session *session;
	struct presence_event event;
	int watch_fd, err;

	if (secret_init(ARENA_BYTES) || mountpoint_prepare(&options))
		return EXIT_FAILURE;
	session = make_session();
	if (!session)
		return EXIT_USAGE;
	if (direct_open(&store, options.store, true))
		return EXIT_FAILURE;
	watch_fd = find_token(&event);
	if (watch_fd < 0)
		return client_explain(watch_fd);
	err = event.presence == PRESENCE_HERE ? direct_unlock(&store) : 0;
	if (err && err != -ENOTCONN)
		return direct_explain(err);
	if (fuse_session_mount(session, options.mountpoint)) {
		log_hint("check that you may write to '%s', and use /dev/fuse", options.mountpoint);
		return EXIT_FAILURE;
	}
	err = start_threads(session);
	if (err) {
		log_error("cannot start serving: %s", strerror(-err));
		fuse_session_unmount(session);
		return EXIT_FAILURE;
	}
	finish(state_run(watch_fd, &event, on_settled));
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	int code = options_parse(&options, argc, argv);

	if (code >= 0)
		return code;
	close_range(STDERR_FILENO + 1, ~0U, 0);
	if (!options.foreground)
		go_to_background();
	code = serve();
	report((uint8_t)code);
	/* Other threads are still running. */
	_exit(code);
}
