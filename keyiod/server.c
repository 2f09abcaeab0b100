#include "keyiod/server.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/secret.h"
#include "base/socket.h"

enum {
	/* poll() stops counting in a sleep that nobody announced, so no wait is longer than this.
	 */
	WAIT_MAX_MS = 1000,
};

enum {
	SIGNALS,
	LISTENER,
	BUS,
	FIRST_TOKEN,
	FIRST_CALLER = FIRST_TOKEN + PAIRINGS_MAX
};

/* The lock lasts as long as the process. */
static int claim_home(void)
{
	char path[PATH_MAX];
	int fd, err = paths_get(path, PATHS_RUNTIME, "keyiod.lock");

	if (err)
		return err;
	fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	return or_errno(fd < 0 ? fd : flock(fd, LOCK_EX | LOCK_NB));
}

static int open_files(struct server *server)
{
	int err = claim_home();

	if (!err)
		err = paths_get(server->callers.pairings_path, PATHS_STATE, PAIRINGS_FILE);
	if (!err)
		err = paths_get(server->callers.manual_lock_path, PATHS_STATE, "manual-lock");
	if (!err)
		err = paths_get(server->socket_path, PATHS_RUNTIME, LOCAL_SOCKET);
	if (err)
		return err;
	signal(SIGPIPE, SIG_IGN);
	server->signal_fd = process_watch_signals();
	if (server->signal_fd < 0)
		return server->signal_fd;
	server->listen_fd = socket_listen(server->socket_path);
	if (server->listen_fd < 0)
		return server->listen_fd;
	return or_errno(stat(server->socket_path, &server->socket_file));
}

int server_open(struct server *server)
{
	struct tokens *tokens = must(secret_alloc(sizeof(*tokens)));
	int err = open_files(server);

	if (err && err != -EWOULDBLOCK) {
		log_error("cannot set up keyiod's socket and files: %s", strerror(-err));
		log_hint(
			"check that ZIA_HOME, or else XDG_RUNTIME_DIR and HOME, can be written to");
	}
	if (err)
		return err;
	server->callers.tokens = tokens;
	server->logind.inhibitor = -1;
	/* Only now: a 'zia pair' that found no socket to call has saved its file already. */
	return tokens_load(tokens, server->callers.pairings_path, clock_ms());
}

static bool has_socket(const struct server *server)
{
	struct stat file;

	return !stat(server->socket_path, &file) && file.st_ino == server->socket_file.st_ino &&
	       file.st_dev == server->socket_file.st_dev;
}

static void follow_sleep(struct server *server)
{
	struct tokens *tokens = server->callers.tokens;
	bool sleeping = logind_process(&server->logind);

	if (sleeping == ((tokens->pauses & PAUSE_SLEEP) != 0))
		return;
	log_info("the machine is %s", sleeping ? "going to sleep" : "awake");
	tokens_pause(tokens, PAUSE_SLEEP, sleeping, clock_ms());
}

/* Does all that is due. Returns how long to wait for more. */
static int tick(struct server *server)
{
	uint64_t now_ms = clock_ms();
	uint64_t callers_ms = callers_tick(&server->callers, now_ms);
	uint64_t tokens_ms = tokens_tick(server->callers.tokens, now_ms);
	uint64_t deadline_ms = MIN(MIN(callers_ms, tokens_ms), now_ms + WAIT_MAX_MS);

	return deadline_ms > now_ms ? (int)(deadline_ms - now_ms) : 0;
}

static struct pollfd watch(int fd, bool for_writing_too)
{
	return (struct pollfd){ .fd = fd, .events = POLLIN | (for_writing_too ? POLLOUT : 0) };
}

static void wait_and_serve(struct server *server, struct pollfd *fds, int timeout_ms)
{
	struct callers *callers = &server->callers;
	struct tokens *tokens = callers->tokens;
	int bus_timeout_ms = logind_prepare_poll(&server->logind, &fds[BUS]);

	for (size_t i = 0; i < PAIRINGS_MAX; i++)
		fds[FIRST_TOKEN + i] =
			watch(i < tokens->count ? tokens->remotes[i]->fd : -1, false);
	for (size_t i = 0; i < callers->count; i++)
		fds[FIRST_CALLER + i] = watch(callers->all[i]->fd, callers->all[i]->is_clogged);
	if (poll(fds, FIRST_CALLER + callers->count, MIN(timeout_ms, bus_timeout_ms)) <= 0)
		return;

	for (size_t i = 0; i < tokens->count; i++)
		if (fds[FIRST_TOKEN + i].revents)
			tokens_receive(tokens->remotes[i], callers_take_answer, callers);
	for (size_t i = 0; i < callers->count; i++)
		if (fds[FIRST_CALLER + i].revents)
			callers_serve(callers, callers->all[i], clock_ms());
	if (fds[LISTENER].revents)
		callers_accept(callers, server->listen_fd);
}

void server_run(struct server *server)
{
	static struct pollfd fds[FIRST_CALLER + CALLERS_MAX];

	fds[SIGNALS] = watch(server->signal_fd, false);
	fds[LISTENER] = watch(server->listen_fd, false);
	while (!fds[SIGNALS].revents && has_socket(server)) {
		int timeout_ms;

		follow_sleep(server);
		callers_follow_manual_lock(&server->callers, clock_ms());
		timeout_ms = tick(server);
		secret_wipe_traces();
		logind_let_sleep(&server->logind, callers_are_ready_to_sleep(&server->callers));
		wait_and_serve(server, fds, timeout_ms);
	}
	if (has_socket(server))
		unlink(server->socket_path);
	else
		log_info("%s was removed; exiting", server->socket_path);
	logind_close(&server->logind);
}
