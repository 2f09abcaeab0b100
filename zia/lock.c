#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "keyiod/client.h"
#include "zia/commands.h"
#include "zia/mounts.h"

enum {
	PATIENCE_MS = 10000,
	/* keyiod has looked for the token by then. */
	SEARCH_MS = 2500,
	POLL_US = 3000,
};

static int set_lock(bool locked)
{
	int fd = client_connect(true), err = fd < 0 ? fd : client_set_manual_lock(fd, locked);

	if (fd >= 0)
		close(fd);
	return err;
}

/* Waits for every mount to reach a state. Past the patience for the state it is in, it gives up. */
static bool await_mounts(const char *wanted, const char *opposite, uint64_t opposite_patience_ms)
{
	uint64_t start_ms = clock_ms(), moving_ms = start_ms;

	for (;; usleep(POLL_US)) {
		json_t *mounts = mounts_ask(), *mount;
		bool is_waiting = false, has_failed = false;
		size_t index;

		json_array_foreach(mounts, index, mount) {
			const char *state = mounts_text(mount, "state");

			if (!strcmp(state, wanted))
				continue;
			/* A mount that is securing passes through locked on its way back. */
			if (strcmp(state, opposite) != 0)
				moving_ms = clock_ms();
			if (clock_ms() - start_ms < PATIENCE_MS &&
			    clock_ms() - moving_ms < opposite_patience_ms) {
				is_waiting = true;
				continue;
			}
			log_error("'%s' is still %s: %s", mounts_text(mount, "mountpoint"), state,
				  mounts_text(mount, "reason"));
			has_failed = true;
		}
		json_decref(mounts);
		if (has_failed || !is_waiting)
			return !has_failed;
	}
}

int command_lock(int argc, char **argv)
{
	int err;

	if (argc != 1)
		return command_misused(argv[0]);
	err = set_lock(true);
	if (err)
		return client_explain(err);
	if (await_mounts("locked", "unlocked", PATIENCE_MS))
		return EXIT_SUCCESS;
	log_hint("its disk may be stuck; 'zia status' shows whether it still holds keys");
	return EXIT_FAILURE;
}

int command_unlock(int argc, char **argv)
{
	int err;

	if (argc != 1)
		return command_misused(argv[0]);
	err = set_lock(false);
	if (err)
		return client_explain(err);
	if (await_mounts("unlocked", "locked", SEARCH_MS))
		return EXIT_SUCCESS;
	log_hint("the manual lock is lifted, so it opens as soon as the token answers");
	return EXIT_TOKEN_ABSENT;
}
