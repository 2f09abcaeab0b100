#include "ziafs/daemon/sweeper.h"

#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/paths.h"
#include "ziafs/cache/sweep.h"

enum {
	/* So that a short absence costs no sweep. */
	SWEEP_DELAY_US = 1000000,
	DEBT_POLL_US = 5000,
};

static struct sweep_report *report;
static uint64_t evictions_before;
static pid_t sweeper;

/* A sweep after an unmount posts its size as a link here, for the store's next mount to take. */
static char debt_path[PATH_MAX], runtime_path[PATH_MAX];
static uint64_t debt_bytes;

bool sweeper_is_allowed(const struct sweep_report *sweep)
{
	return sweep->state != SWEEP_OFF && sweep->state != SWEEP_UNNEEDED;
}

static void stop_sweep(void)
{
	if (sweeper <= 0)
		return;
	kill(sweeper, SIGKILL);
	waitpid(sweeper, NULL, 0);
	sweeper = 0;
}

/* Returns true in a child, which is to sweep and exit. */
static bool become_sweeper(void)
{
	report->bytes = 0;
	sweeper = fork();
	if (sweeper)
		return false;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	close_range(STDERR_FILENO + 1, ~0U, 0);
	return true;
}

void sweeper_start(void)
{
	stop_sweep();
	report->state = SWEEP_RUNNING;
	if (!become_sweeper())
		return;
	usleep(SWEEP_DELAY_US);
	sweep_free_memory(UINT64_MAX, &report->bytes);
	report->state = SWEEP_DONE;
	_exit(EXIT_SUCCESS);
}

/* Sweeping for an earlier mount is pointless while the store is open again: do it later. */
static void take_over_debt(void)
{
	char amount[32];
	ssize_t size = readlink(debt_path, amount, sizeof(amount) - 1);

	if (size <= 0 || unlink(debt_path))
		return;
	amount[size] = '\0';
	debt_bytes = MAX(debt_bytes, strtoull(amount, NULL, 10));
}

void sweeper_call_off(void)
{
	stop_sweep();
	report->state = SWEEP_IDLE;
	take_over_debt();
}

/* The kernel freed the cache without wiping it, and no signal of ours comes before an unmount. */
void sweeper_finish(bool was_used, uint64_t freed_bytes)
{
	uint64_t limit = sweep_eviction_count() == evictions_before
				 ? MAX(debt_bytes, sweep_size_for(freed_bytes))
				 : UINT64_MAX;
	char amount[32];
	bool is_posted;
	struct stat st;

	stop_sweep();
	if (report->state == SWEEP_UNNEEDED || !was_used)
		return;
	snprintf(amount, sizeof(amount), "%llu", (unsigned long long)limit);
	is_posted = sweeper_is_allowed(report) && !symlink(amount, debt_path);
	if (become_sweeper()) {
		sweep_recent();
		if (sweeper_is_allowed(report))
			sweep_free_memory(limit, &report->bytes);
		_exit(EXIT_SUCCESS);
	}
	while (sweeper > 0 && !waitpid(sweeper, NULL, is_posted ? WNOHANG : 0)) {
		/* If the whole directory is gone, nobody has taken the debt over. */
		if (lstat(debt_path, &st) && !access(runtime_path, F_OK)) {
			stop_sweep();
			return;
		}
		usleep(DEBT_POLL_US);
	}
	if (is_posted)
		unlink(debt_path);
}

void sweeper_init(struct sweep_report *shared, const struct id *store_id)
{
	char name[sizeof("sweep.") + 2 * sizeof(struct id)] = "sweep.";

	report = shared;
	evictions_before = sweep_eviction_count();
	sodium_bin2hex(name + strlen(name), 2 * sizeof(struct id) + 1, store_id->bytes,
		       sizeof(struct id));
	if (paths_get(runtime_path, PATHS_RUNTIME, ".") ||
	    paths_get(debt_path, PATHS_RUNTIME, name))
		debt_path[0] = '\0';
}
