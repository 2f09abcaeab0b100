#include "ziafs/daemon/state.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/secret.h"
#include "base/thread.h"
#include "ziafs/cache/cache.h"
#include "ziafs/cache/kernel.h"
#include "ziafs/cache/sweep.h"
#include "ziafs/daemon/guardian.h"
#include "ziafs/fuse/gate.h"
#include "ziafs/fuse/ops.h"
#include "ziafs/fuse/workers.h"
#include "ziafs/keys/keyring.h"
#include "ziafs/keys/pool.h"
#include "ziafs/store/keytable.h"
#include "ziafs/tree/file.h"
#include "ziafs/tree/watch.h"

enum {
	/* After this the keys go, whatever is unfinished; the rest is dropped, not sealed. */
	SEALING_MS = 3000,
	/* A request that takes longer is stuck in the lower file system, and is not waited for. */
	STUCK_MS = 500,
	STEP_MS = 5,
	RECONNECT_MS = 200,
};

static const char *const reasons[] = {
	[PRESENCE_HERE] = "the token is near",
	[PRESENCE_SEARCHING] = "looking for the token",
	[PRESENCE_AWAY] = "the token does not answer",
	[PRESENCE_UNPAIRED] = "this laptop is paired with no token",
	[PRESENCE_WRONG_TOKEN] = "the token that answers does not hold this store's keys",
	[PRESENCE_TOKEN_LOCKED] = "the token wants its PIN",
	[PRESENCE_MANUAL_LOCK] = "locked by hand, until 'zia unlock'",
	[PRESENCE_SLEEP] = "the machine is going to sleep",
};

static pthread_mutex_t report_lock = PTHREAD_MUTEX_INITIALIZER;
static struct state_report report = { .reason = "looking for the token" };

static int poke_fd, signal_fd, timer_fd, watch_fd = -1;
static _Atomic bool is_unmounted;
static bool should_end, must_sleep, has_told_keyiod, is_serving;
static const char *absence;
static uint64_t lease_end_ms;

/* The securing or restoring that is under way. */
static struct progress {
	uint64_t start_ms;
	uint64_t last_plaintext_ms;
	bool has_wiped_keys;
} progress;

const char *state_name(enum state state)
{
	static const char *const names[] = { "locked", "restoring", "unlocked", "securing" };

	return names[state];
}

struct state_report state_report(void)
{
	struct state_report copy;

	pthread_mutex_lock(&report_lock);
	copy = report;
	pthread_mutex_unlock(&report_lock);
	return copy;
}

static void enter(enum state state, const char *reason)
{
	uint64_t now_ms = clock_ms(), took_ms = now_ms - progress.start_ms;

	progress = (struct progress){ now_ms, now_ms, false };
	pthread_mutex_lock(&report_lock);
	report.departures += state == STATE_SECURING;
	if (state == STATE_LOCKED && report.state == STATE_SECURING)
		report.securing_ms = took_ms;
	if (state == STATE_UNLOCKED)
		report.restoring_ms = took_ms;
	report.state = state;
	report.reason = reason;
	pthread_mutex_unlock(&report_lock);
}

void state_poke(void)
{
	gate_retry();
	eventfd_write(poke_fd, 1);
}

void state_note_unmounted(void)
{
	is_unmounted = true;
	eventfd_write(poke_fd, 1);
}

int state_init(void)
{
	sigset_t ending;

	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGHUP);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	signal(SIGPIPE, SIG_IGN);
	poke_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	signal_fd = signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK);
	timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);
	return poke_fd < 0 || signal_fd < 0 || timer_fd < 0 ? -errno : 0;
}

static bool is_present(void)
{
	return clock_ms() < lease_end_ms && !should_end;
}

static void hear(const struct presence_event *event)
{
	lease_end_ms = event->presence == PRESENCE_HERE ? event->lease_end_ms : 0;
	absence = reasons[event->presence == PRESENCE_HERE ? PRESENCE_AWAY : event->presence];
	must_sleep = event->presence == PRESENCE_SLEEP;
	has_told_keyiod = false;
	gate_set_lease(lease_end_ms);
}

/* Returns early at an absence, which must be acted on even if a return follows at once. */
static void listen_to_keyiod(void)
{
	struct presence_event event;
	int err;

	if (watch_fd < 0 && (watch_fd = client_connect(false)) >= 0 &&
	    client_watch(watch_fd, &tree_store->settings.store_key.audience)) {
		close(watch_fd);
		watch_fd = -1;
	}
	while (watch_fd >= 0 && (err = client_next_event(watch_fd, &event)) != -EAGAIN) {
		if (err) {
			close(watch_fd);
			watch_fd = -1;
			event = (struct presence_event){ .presence = PRESENCE_AWAY };
		}
		hear(&event);
		if (event.presence != PRESENCE_HERE)
			break;
	}
	if (watch_fd < 0)
		absence = "keyiod is not running, so no token can be reached";
}

static bool is_absence_known(void)
{
	return report.state == STATE_LOCKED || report.state == STATE_SECURING;
}

static int patience_ms(void)
{
	if (report.state == STATE_SECURING)
		return clock_ms() - progress.start_ms < 2 * (uint64_t)SEALING_MS ? 0 : RECONNECT_MS;
	return should_end ? 0 : watch_fd < 0 ? RECONNECT_MS : -1;
}

static void wait_for_news(void)
{
	struct pollfd fds[] = {
		{ poke_fd, POLLIN, 0 },
		{ signal_fd, POLLIN, 0 },
		{ timer_fd, POLLIN, 0 },
		{ watch_fd, POLLIN, 0 },
	};
	uint64_t alarm_ms = is_absence_known() ? 0 : MAX(lease_end_ms, 1);
	const struct itimerspec alarm = {
		.it_value = { (time_t)(alarm_ms / 1000), (long)(alarm_ms % 1000) * 1000000 },
	};
	eventfd_t pokes;

	timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &alarm, NULL);
	poll(fds, COUNT_OF(fds), patience_ms());
	eventfd_read(poke_fd, &pokes);
	should_end |= fds[1].revents != 0;
	listen_to_keyiod();
}

static bool is_directory(const struct node *node)
{
	return S_ISDIR(node->type);
}

static bool is_no_directory(const struct node *node)
{
	return !is_directory(node);
}

/*
 * Every path walk checks each directory's mode, so with those forgotten it waits for us, and the
 * cached names behind them are out of reach.
 */
static void drop_directories(void)
{
	uint64_t id;

	for (size_t cursor = 0; (id = node_next_id(&cursor, is_directory));)
		kernel_drop_listing(id);
}

/* A descriptor reaches these without a walk. */
static void drop_attributes(void)
{
	uint64_t id;

	for (size_t cursor = 0; (id = node_next_id(&cursor, is_no_directory));)
		kernel_drop_attributes(id);
}

static void *write_rescued(void *unused)
{
	file_write_rescued();
	secret_wipe_traces();
	return NULL;
}

static void wipe_keys(void)
{
	uint64_t stuck_ms = clock_ms() + STUCK_MS;

	/* There will be no return to write these after. */
	if ((should_end || is_unmounted) && file_count_rescued() &&
	    !thread_start(write_rescued, NULL, "rescue"))
		while (file_count_rescued() && clock_ms() < stuck_ms)
			usleep(STEP_MS * 1000);
	cache_shut();
	gate_move(GATE_SHUT);
	pool_drain();
	keyring_wipe();
	file_new_visit();
	progress.has_wiped_keys = true;
}

static void wipe_buffers(void)
{
	uint64_t stuck_ms = clock_ms() + STUCK_MS;

	while (!(workers_wipe() && gate_is_quiet()) && clock_ms() < stuck_ms)
		usleep(200);
	watch_wipe();
	secret_wipe_traces();
}

static void begin_securing(void)
{
	gate_move(GATE_DRAINING);
	enter(STATE_SECURING, should_end ? "the mount is ending" : absence);
	if (is_serving)
		guardian_run_hooks("departure", report.reason);
	is_serving = false;
	drop_directories();
	cache_secure();
	drop_attributes();
}

/* Whether no plaintext is cached, and none is on its way there. It waits a moment for that. */
static bool is_drained(void)
{
	bool was_quiet = gate_is_quiet() || clock_ms() >= progress.last_plaintext_ms + STUCK_MS;

	if (cache_wait_until_secure(0)) {
		usleep(was_quiet ? 0 : 200);
		return was_quiet;
	}
	if (!cache_wait_until_secure(clock_ms() + STEP_MS))
		gate_retry();
	progress.last_plaintext_ms = clock_ms();
	return false;
}

static void finish_securing(void)
{
	uint64_t names_expire_ms = progress.start_ms + OPS_TOP_NAME_MS + STEP_MS, now_ms;

	wipe_buffers();
	/* Again, for answers that were on their way the first time. */
	drop_directories();
	if (guardian->sweep.state != SWEEP_UNNEEDED)
		sweep_recent();
	now_ms = clock_ms();
	if (now_ms < names_expire_ms)
		usleep((useconds_t)(names_expire_ms - now_ms) * 1000);
	guardian_sweep(true);
	enter(STATE_LOCKED, report.reason);
	log_info("locked: %s", report.reason);
}

/* While a stuck disk keeps a page from being dropped, this is not locked, and does not say so. */
static void continue_securing(void)
{
	bool is_done = is_drained();

	if (!progress.has_wiped_keys && (is_done || clock_ms() >= progress.start_ms + SEALING_MS))
		wipe_keys();
	else if (is_done)
		finish_securing();
}

static void begin_restoring(void)
{
	gate_move(GATE_SHUT);
	enter(STATE_RESTORING, reasons[PRESENCE_HERE]);
	guardian_sweep(false);
	keyring_resume();
}

static void continue_restoring(void)
{
	if (!is_serving) {
		int err = store_verify(tree_store);

		cipher_rest();
		if (err == -ENOKEY)
			return;
		if (err) {
			log_error(STORE_SETTINGS " is damaged; run 'zia fsck STORE --repair'");
			should_end = true;
			return;
		}
		is_serving = true;
		guardian->was_used = true;
		cache_restore();
		gate_move(GATE_OPEN);
		pool_resume();
		if (report.departures)
			guardian_run_hooks("return", reasons[PRESENCE_HERE]);
	}
	if (cache_is_restored()) {
		enter(STATE_UNLOCKED, reasons[PRESENCE_HERE]);
		if (report.departures)
			log_info("unlocked");
	}
}

static void follow_sleep(void)
{
	uint64_t deadline_ms = clock_ms() + STUCK_MS;

	gate_move(must_sleep ? GATE_SLEEP : GATE_SHUT);
	if (!must_sleep || has_told_keyiod)
		return;
	/* A failed readahead is followed by a second READ, so wait for a moment of silence. */
	for (int silent = 0; silent < 4 && clock_ms() < deadline_ms; usleep(STEP_MS * 1000))
		silent = gate_count_waiting() ? 0 : silent + 1;
	client_ready_to_sleep(watch_fd);
	has_told_keyiod = true;
}

static void step(void)
{
	uint64_t elapsed_ms;

	if (!is_present() && !is_absence_known())
		begin_securing();
	if (report.state == STATE_SECURING)
		continue_securing();
	/* A quick securing is finished even if the token is back; a slow one is called off. */
	elapsed_ms = clock_ms() - progress.start_ms;
	if (is_present() && (report.state == STATE_LOCKED ||
			     (report.state == STATE_SECURING && elapsed_ms >= STUCK_MS)))
		begin_restoring();
	if (report.state == STATE_RESTORING)
		continue_restoring();
	if (report.state == STATE_LOCKED)
		enter(STATE_LOCKED, absence);
	if (report.state == STATE_LOCKED ||
	    (report.state == STATE_SECURING && elapsed_ms >= SEALING_MS + STUCK_MS))
		follow_sleep();
}

static bool has_ended(void)
{
	if (report.state == STATE_SECURING &&
	    clock_ms() - progress.start_ms >= 2 * (uint64_t)SEALING_MS)
		return is_unmounted || should_end;
	return is_unmounted || (should_end && report.state == STATE_LOCKED);
}

bool state_run(int fd, const struct presence_event *first, void (*on_settled)(void))
{
	watch_fd = fd;
	hear(first);
	if (!is_present())
		wipe_keys();
	for (step(); !has_ended(); step()) {
		if (on_settled && report.state != STATE_RESTORING) {
			on_settled();
			on_settled = NULL;
		}
		guardian->plain_bytes = cache_totals().plain_bytes;
		wait_for_news();
	}
	guardian->plain_bytes = cache_totals().plain_bytes;
	wipe_keys();
	wipe_buffers();
	return is_unmounted;
}
