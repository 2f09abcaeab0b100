#include "ziafs/fuse/workers.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/thread.h"
#include "ziafs/fuse/gate.h"
#include "ziafs/fuse/request.h"
#include "ziafs/store/cipher.h"

enum {
	/* A busy caller's next request comes sooner than a sleeping thread could be woken for it.
	 */
	SPIN_US = 60,
	SPIN_BACKOFF_MAX = 64,
	TAKEOVER_MS = 2,
	REST_MS = 200,
	HEAVY_BYTES = 64 << 10,
};

/* The turn is READING, VACANT, or the serial number of the request that the reader is serving. */
enum {
	TURN_READING,
	TURN_VACANT,
};

static int fuse_fd, nudge_fd;
static void (*report_end)(void);
static _Atomic uint64_t turn = TURN_VACANT;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t standby_bell = PTHREAD_COND_INITIALIZER,
		      spare_bell = PTHREAD_COND_INITIALIZER;
static unsigned worker_count, spare_count;
static bool has_standby, is_resting;

/* While any worker serves, callers run side by side, and need the CPU that a spin would take. */
static _Atomic unsigned serving;

/* Desks that hold plaintext. */
static _Atomic unsigned dirty_count;
static _Thread_local bool is_dirty;

/* Only the reader uses these. */
static uint64_t serial = TURN_VACANT;
static uint32_t last_heavy_caller;
static unsigned spin_backoff, spins_to_skip;

static void wipe(void)
{
	if (!is_dirty)
		return;
	request_wipe_desk();
	if (cipher_is_awake())
		cipher_rest();
	is_dirty = false;
	dirty_count--;
}

bool workers_wipe(void)
{
	if (!dirty_count)
		return true;
	eventfd_write(nudge_fd, 1);
	pthread_mutex_lock(&lock);
	pthread_cond_broadcast(&spare_bell);
	pthread_cond_signal(&standby_bell);
	pthread_mutex_unlock(&lock);
	return false;
}

static void set_resting(bool resting)
{
	pthread_mutex_lock(&lock);
	is_resting = resting;
	pthread_cond_signal(&standby_bell);
	pthread_mutex_unlock(&lock);
}

static void wait_for_request(void)
{
	struct pollfd fds[] = { { fuse_fd, POLLIN, 0 }, { nudge_fd, POLLIN, 0 } };
	eventfd_t nudges;

	if (!gate_is_open())
		wipe();
	if (!poll(fds, COUNT_OF(fds), REST_MS)) {
		wipe();
		set_resting(true);
		poll(fds, COUNT_OF(fds), -1);
		set_resting(false);
	}
	if (fds[1].revents)
		eventfd_read(nudge_fd, &nudges);
}

/* Returns 0, -EAGAIN, or another error once the file system is unmounted. */
static int try_to_receive(void)
{
	if (!is_dirty)
		dirty_count++;
	if (read(fuse_fd, desk->in.bytes, sizeof(desk->in.bytes)) > 0) {
		is_dirty = true;
		return 0;
	}
	if (!is_dirty)
		dirty_count--;
	return errno == EINTR || errno == ENOENT ? -EAGAIN : -errno;
}

/* A spin that fails was wasted, and may have kept the caller off this very CPU: spin less often. */
static int spin(void)
{
	uint64_t until_us = clock_us() + SPIN_US;
	int err;

	do
		err = try_to_receive();
	while (err == -EAGAIN && clock_us() < until_us);
	spin_backoff =
		err ? MIN(2 * spin_backoff + 1, (unsigned)SPIN_BACKOFF_MAX) : spin_backoff / 2;
	spins_to_skip = err ? spin_backoff / 2 : 0;
	return err;
}

static bool receive(void)
{
	int err = try_to_receive();

	if (err == -EAGAIN && spins_to_skip)
		spins_to_skip--;
	else if (err == -EAGAIN && !serving)
		err = spin();
	while (err == -EAGAIN) {
		wait_for_request();
		err = try_to_receive();
	}
	return !err;
}

/* Whether others should not have to wait for the request on the desk. */
static bool deserves_a_thread(void)
{
	const struct fuse_in_header *header = &desk->in.header;
	const struct fuse_read_in *read = request_body(header);
	uint32_t previous = last_heavy_caller;

	if (header->len < HEAVY_BYTES && (header->opcode != FUSE_READ || read->size < HEAVY_BYTES))
		return false;
	last_heavy_caller = header->pid;
	return header->opcode == FUSE_NOTIFY_REPLY || header->pid != previous;
}

static void vacate(void)
{
	pthread_mutex_lock(&lock);
	turn = TURN_VACANT;
	pthread_cond_signal(&standby_bell);
	pthread_mutex_unlock(&lock);
}

/* Returns false once the file system is unmounted, true if another thread is now the reader. */
static bool read_and_serve(void)
{
	while (receive()) {
		uint64_t mine = ++serial;

		if (deserves_a_thread())
			vacate();
		else
			turn = mine;
		serving++;
		gate_admit();
		serving--;
		if (!atomic_compare_exchange_strong(&turn, &mine, TURN_READING))
			return true;
	}
	return false;
}

/* Waits with the lock held, and wipes the desk first if that will be for long. */
static void wait_on(pthread_cond_t *bell, uint64_t idle_since_ms, uint64_t deadline_ms)
{
	if (is_dirty && (!gate_is_open() || clock_ms() >= idle_since_ms + REST_MS)) {
		pthread_mutex_unlock(&lock);
		wipe();
		pthread_mutex_lock(&lock);
	} else {
		thread_wait_until(bell, &lock,
				  is_dirty && deadline_ms == UINT64_MAX ? idle_since_ms + REST_MS
									: deadline_ms);
	}
}

static bool take_turn(uint64_t expected)
{
	return expected != TURN_READING &&
	       atomic_compare_exchange_strong(&turn, &expected, TURN_READING);
}

static void *work(void *unused);

static void become_reader(void)
{
	uint64_t idle_since_ms = clock_ms(), seen = TURN_READING, seen_ms = 0;

	pthread_mutex_lock(&lock);
	if (has_standby && take_turn(TURN_VACANT)) {
		pthread_mutex_unlock(&lock);
		return;
	}
	spare_count++;
	while (has_standby)
		wait_on(&spare_bell, idle_since_ms, UINT64_MAX);
	spare_count--;
	has_standby = true;
	while (!take_turn(TURN_VACANT) &&
	       !(clock_ms() >= seen_ms + TAKEOVER_MS && take_turn(seen))) {
		if (turn != seen || seen == TURN_READING) {
			seen = turn;
			seen_ms = clock_ms();
		}
		wait_on(&standby_bell, idle_since_ms,
			is_resting ? UINT64_MAX : seen_ms + TAKEOVER_MS);
	}
	has_standby = false;
	if (spare_count)
		pthread_cond_signal(&spare_bell);
	else if (worker_count < WORKERS_MAX && !thread_start(work, NULL, "worker"))
		worker_count++;
	pthread_mutex_unlock(&lock);
}

static void *work(void *unused)
{
	request_take_desk();
	do
		become_reader();
	while (read_and_serve());
	wipe();
	report_end();
	return NULL;
}

int workers_start(int fd, void (*on_end)(void))
{
	fuse_fd = fd;
	report_end = on_end;
	nudge_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (nudge_fd < 0 || fcntl(fd, F_SETFL, O_NONBLOCK))
		return -errno;
	worker_count = 1;
	return thread_start(work, NULL, "worker");
}
