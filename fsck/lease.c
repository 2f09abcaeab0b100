#include "fsck/lease.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/secret.h"
#include "base/thread.h"
#include "keyiod/client.h"

enum {
	FIRST_EVENT_MS = 3000,
	/* poll() does not count time asleep, so the clock is read again this often. */
	GLANCE_MS = 100,
	DEPARTED = SIGUSR1,
};

/* Runs on the thread that uses the keys, so that it never takes wiped keys for damage. */
static void wipe_and_end(int number)
{
	static const char message[] =
		"\nzia: stopped, because the token left or was locked\n"
		"hint: run the command again when it is back; nothing was harmed\n";

	secret_wipe_arena();
	secret_wipe_traces();
	if (number != DEPARTED)
		raise(number);
	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(EXIT_TOKEN_ABSENT);
}

static void *watch(void *connection)
{
	const int watch_fd = *(int *)connection;
	uint64_t end_ms = clock_ms() + FIRST_EVENT_MS;

	for (;;) {
		struct presence_event event;
		int err = client_next_event(watch_fd, &event);

		if (!err && event.presence == PRESENCE_HERE)
			end_ms = event.lease_end_ms;
		else if (err == -EAGAIN && clock_ms() < end_ms)
			poll(&(struct pollfd){ .fd = watch_fd, .events = POLLIN }, 1, GLANCE_MS);
		else if (err || event.presence != PRESENCE_SEARCHING)
			break;
	}
	kill(getpid(), DEPARTED);
	return NULL;
}

int lease_enforce(const struct store *store)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM };
	const struct sigaction action = { .sa_handler = wipe_and_end,
					  .sa_flags = SA_RESETHAND | SA_NODEFER };
	static int watch_fd;
	sigset_t departed;
	int err;

	for (size_t i = 0; i < COUNT_OF(endings); i++) {
		struct sigaction inherited;

		if (!sigaction(endings[i], NULL, &inherited) && inherited.sa_handler != SIG_IGN)
			sigaction(endings[i], &action, NULL);
	}
	sigaction(DEPARTED, &action, NULL);
	sigemptyset(&departed);
	sigaddset(&departed, DEPARTED);
	pthread_sigmask(SIG_UNBLOCK, &departed, NULL);
	watch_fd = client_connect(true);
	err = watch_fd < 0 ? watch_fd : client_watch(watch_fd, &store->settings.store_key.audience);
	return err ? err : thread_start(watch, &watch_fd, "lease");
}
