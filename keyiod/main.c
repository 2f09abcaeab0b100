/* keyiod: the laptop's link to its tokens. */
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/process.h"
#include "base/secret.h"
#include "keyiod/server.h"

enum {
	/* Every link twice over, as during a reload, and room for the rest. */
	ARENA_BYTES = sizeof(struct remote) * 2 * PAIRINGS_MAX +
		      sizeof(struct fetch) * CALLERS_FETCHES_MAX + (32 << 10),
};

static const char usage[] = "Usage: keyiod [--detach]\n\n"
			    "Keeps the sessions with this laptop's tokens. Any command that needs\n"
			    "it starts it. With --detach it goes to the background, unless one is\n"
			    "running already.";

/*
 * Goes on in a child with a session of its own and no descriptors but the standard three. The
 * parent exits with the byte that the child writes to the returned pipe.
 */
static int fork_away(void)
{
	uint8_t status = EXIT_FAILURE;
	int ends[2];
	pid_t child;

	closefrom(STDERR_FILENO + 1);
	process_hold_standard_streams();
	child = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	if (child < 0) {
		log_error("cannot go to the background: %s", strerror(errno));
		exit(EXIT_FAILURE);
	}
	if (child == 0) {
		close(ends[0]);
		setsid();
		return ends[1];
	}
	close(ends[1]);
	_exit(read(ends[0], &status, 1) == 1 ? status : EXIT_FAILURE);
}

static void release_parent(int pipe_fd)
{
	const uint8_t status = EXIT_SUCCESS;

	if (write(pipe_fd, &status, 1) < 0)
		log_info("the program that started keyiod is gone");
	close(pipe_fd);
}

static int run(bool detach)
{
	static struct server server;
	int parent = detach ? fork_away() : -1;
	int err = secret_init(ARENA_BYTES);

	if (err)
		return EXIT_FAILURE;
	err = server_open(&server);
	if (!err && detach) {
		log_detach("keyiod");
		err = or_errno(chdir("/"));
	}
	if (detach && (!err || err == -EWOULDBLOCK)) {
		release_parent(parent);
	} else if (err == -EWOULDBLOCK) {
		log_error("another keyiod is running for this user");
		log_hint("one is enough: 'zia status' shows what it sees");
	}
	if (!err)
		server_run(&server);
	secret_wipe_arena();
	secret_wipe_traces();
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	const char *option = argc == 2 ? argv[1] : "";

	if (argc == 1 || !strcmp(option, "--detach"))
		return run(argc == 2);
	if (!strcmp(option, "--help") || !strcmp(option, "-h"))
		return puts(usage) < 0;
	if (!strcmp(option, "--version"))
		return puts("keyiod " ZIA_VERSION) < 0;
	log_error("usage: keyiod [--detach]");
	return EXIT_USAGE;
}
