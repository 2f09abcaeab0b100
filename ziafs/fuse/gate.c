#include "ziafs/fuse/gate.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/secret.h"
#include "base/thread.h"
#include "ziafs/cache/cache.h"
#include "ziafs/fuse/caller.h"
#include "ziafs/fuse/request.h"
#include "ziafs/store/xattr.h"
#include "ziafs/tree/file.h"

enum {
	/* The kernel tells us of a caller's first signal only, so later ones are looked for. */
	SIGNAL_POLL_MS = 50,
	RESCUE_RETRY_MS = 2000,
	EARLY_INTERRUPTS = 64,
};

/* The part of a request that is no secret. */
struct summary {
	struct fuse_in_header header;
	/* The range whose pages it may keep locked; size 0 for none. */
	uint64_t offset, size;
	bool is_nonblocking;
};

struct waiter {
	struct waiter *prev, *next;
	struct summary summary;
	bool is_interrupted; /* under the lock; the rest belongs to the gate's thread */
	bool is_known_to_cache, is_examined, may_be_faulting;
	size_t size;
	uint8_t request[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t roused = PTHREAD_COND_INITIALIZER;
static struct waiter *waiters;
static bool should_retry, should_review;
/* Interrupts for requests that were being served, and may yet come to wait. */
static uint64_t early_interrupts[EARLY_INTERRUPTS];
static size_t early_interrupt_count;

static enum gate_policy policy;
static _Atomic enum gate_position position = GATE_SHUT;
static _Atomic uint64_t lease_end_ms, retries;
static _Atomic size_t passing, waiting;

void gate_set_lease(uint64_t end_ms)
{
	uint64_t old_end_ms = atomic_exchange(&lease_end_ms, end_ms);

	if (clock_ms() >= old_end_ms)
		gate_retry();
}

bool gate_is_open(void)
{
	return position == GATE_OPEN && clock_ms() < lease_end_ms;
}

void gate_retry(void)
{
	pthread_mutex_lock(&lock);
	retries++;
	should_retry = should_review = true;
	pthread_cond_signal(&roused);
	pthread_mutex_unlock(&lock);
}

void gate_move(enum gate_position next)
{
	if (atomic_exchange(&position, next) == GATE_SLEEP && next != GATE_SLEEP)
		caller_continue_all();
	gate_retry();
}

size_t gate_count_waiting(void)
{
	return waiting;
}

bool gate_is_quiet(void)
{
	bool is_quiet;

	pthread_mutex_lock(&lock);
	is_quiet = !passing && !should_review;
	pthread_mutex_unlock(&lock);
	return is_quiet;
}

/* These reveal nothing, and holding them would stop close(), df, unmounting or securing itself. */
static bool always_passes(const struct fuse_in_header *header)
{
	const struct fuse_write_in *write = request_body(header);
	const char *attribute =
		(const char *)request_body(header) + sizeof(struct fuse_getxattr_in);

	switch (header->opcode) {
	case FUSE_GETATTR:
	case FUSE_OPENDIR:
		return header->nodeid == NODE_ROOT_ID;
	case FUSE_GETXATTR:
		/*
		 * The kernel asks for security.capability before each write(). Holding that keeps
		 * the data out of the page cache.
		 */
		return !xattr_is_supported(attribute) &&
		       (header->nodeid == NODE_ROOT_ID || policy != GATE_POLICY_WAIT);
	case FUSE_WRITE:
		return write->write_flags & FUSE_WRITE_CACHE;
	case FUSE_INIT:
	case FUSE_DESTROY:
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_FLUSH:
	case FUSE_RELEASE:
	case FUSE_RELEASEDIR:
	case FUSE_STATFS:
	case FUSE_NOTIFY_REPLY:
		return true;
	default:
		return false;
	}
}

static struct summary summarize(const struct fuse_in_header *header)
{
	const struct fuse_read_in *read = request_body(header);
	const struct fuse_write_in *write = request_body(header);
	const struct fuse_setattr_in *change = request_body(header);

	/* Only I/O that bypasses the page cache names a lock owner. */
	if (header->opcode == FUSE_READ)
		return (struct summary){ *header, read->offset, read->lock_owner ? 0 : read->size,
					 read->flags & O_NONBLOCK };
	if (header->opcode == FUSE_WRITE)
		return (struct summary){ *header, write->offset,
					 write->lock_owner ? 0 : write->size,
					 write->flags & O_NONBLOCK };
	/* A truncation stops writeback, and so the invalidation of any dirty page. */
	if (header->opcode == FUSE_SETATTR && (change->valid & FATTR_SIZE))
		return (struct summary){ *header, 0, CACHE_WHOLE_FILE, false };
	return (struct summary){ .header = *header };
}

static bool may_pass(const struct summary *request)
{
	if (gate_is_open())
		return true;
	return position == GATE_DRAINING && request->size &&
	       cache_is_in_the_way(request->header.nodeid, request->offset, request->size,
				   request->header.opcode == FUSE_READ);
}

static bool may_be_faulting(struct waiter *waiter)
{
	const struct fuse_in_header *header = &waiter->summary.header;

	if (header->opcode == FUSE_READ && !waiter->is_examined)
		waiter->may_be_faulting =
			caller_may_be_faulting((pid_t)header->pid, node_by_id(header->nodeid)->ino);
	waiter->is_examined = true;
	return waiter->may_be_faulting;
}

/* A fault that fails with a signal pending is taken again, after the signal. */
static bool is_stopped_for_sleep(const struct fuse_in_header *header)
{
	bool is_stopped = caller_stop((pid_t)header->pid);

	if (position == GATE_SLEEP)
		return is_stopped || header->opcode != FUSE_READ;
	caller_continue_all();
	return false;
}

/* The error to answer with, or 0 to keep waiting. A failed READ for a mapping can be SIGBUS. */
static int refusal(struct waiter *waiter, bool is_interrupted)
{
	const struct fuse_in_header *header = &waiter->summary.header;
	enum caller_signal signal;

	if (position == GATE_SLEEP && is_stopped_for_sleep(header))
		return -EINTR;
	if (policy == GATE_POLICY_FAIL && !gate_is_open())
		return -ENOKEY;
	if (policy == GATE_POLICY_NONBLOCK && waiter->summary.is_nonblocking && !gate_is_open() &&
	    !may_be_faulting(waiter))
		return -EAGAIN;
	signal = is_interrupted ? caller_signal((pid_t)header->pid) : CALLER_UNDISTURBED;
	if (signal == CALLER_ASKED_TO_END && may_be_faulting(waiter))
		return 0;
	return signal == CALLER_UNDISTURBED ? 0 : -EINTR;
}

/* The kernel leaves a failed write's data in its pages, where we can reach it only afterwards. */
static void refuse(const struct summary *request, int err)
{
	request_fail(request->header.unique, err);
	if (request->header.opcode == FUSE_WRITE)
		cache_after_failed_write(request->header.nodeid, request->offset, request->size);
}

static void tell_cache(struct waiter *waiter)
{
	const struct summary *request = &waiter->summary;
	enum gate_position now = position;

	if (waiter->is_known_to_cache || (now != GATE_SHUT && now != GATE_SLEEP))
		return;
	waiter->is_known_to_cache = true;
	if (request->header.opcode == FUSE_READ)
		cache_hold_read(request->header.nodeid, request->offset, request->size);
	else if (request->header.opcode == FUSE_WRITE)
		cache_hold_write(request->header.nodeid, request->offset, request->size);
}

static void hold(const struct summary *summary, uint64_t retries_before)
{
	size_t length = summary->header.len;
	bool is_secret = request_has_secrets(summary->header.opcode);
	size_t size = length + (is_secret ? crypto_box_SEALBYTES : 0);
	struct waiter *waiter = must(calloc(1, sizeof(*waiter) + size));

	waiter->summary = *summary;
	waiter->size = size;
	if (!is_secret)
		memcpy(waiter->request, desk->in.bytes, length);
	else if (crypto_box_seal(waiter->request, desk->in.bytes, length,
				 tree_store->settings.waiting_key))
		abort();
	secret_wipe_traces();

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < EARLY_INTERRUPTS; i++)
		waiter->is_interrupted |= early_interrupts[i] == summary->header.unique;
	DL_APPEND(waiters, waiter);
	waiting++;
	should_retry |= retries != retries_before;
	should_review = true;
	pthread_cond_signal(&roused);
	pthread_mutex_unlock(&lock);
}

static void interrupt(const struct fuse_interrupt_in *request)
{
	struct waiter *waiter;

	pthread_mutex_lock(&lock);
	DL_SEARCH_SCALAR(waiters, waiter, summary.header.unique, request->unique);
	if (waiter) {
		waiter->is_interrupted = should_review = true;
		pthread_cond_signal(&roused);
	} else {
		early_interrupts[early_interrupt_count++ % EARLY_INTERRUPTS] = request->unique;
	}
	pthread_mutex_unlock(&lock);
}

void gate_admit(void)
{
	const struct fuse_in_header *header = &desk->in.header;
	const struct summary summary = summarize(header);
	uint64_t retries_before = retries;

	request_count(header->opcode);
	if (header->opcode == FUSE_INTERRUPT) {
		interrupt(request_body(header));
		return;
	}
	passing++;
	if (!(always_passes(header) || may_pass(&summary)) || !request_serve())
		hold(&summary, retries_before);
	passing--;
}

/* Returns whether the request was answered. */
static bool replay(const struct waiter *waiter)
{
	const struct summary *summary = &waiter->summary;

	if (!may_pass(summary))
		return false;
	if (!request_has_secrets(summary->header.opcode))
		memcpy(desk->in.bytes, waiter->request, waiter->size);
	else if (cipher_open_waiting(desk->in.bytes, &tree_store->settings.store_key.id,
				     waiter->request, waiter->size))
		return false;
	return request_serve();
}

/* Goes through the waiters in order. Returns whether any that is left has had a signal. */
static bool review(bool retry)
{
	bool any_interrupted = false;

	for (struct waiter *waiter = waiters, *later; waiter; waiter = later) {
		bool is_interrupted = waiter->is_interrupted, is_answered;
		int err;

		pthread_mutex_unlock(&lock);
		is_answered = retry && replay(waiter);
		err = is_answered ? 0 : refusal(waiter, is_interrupted);
		if (err)
			refuse(&waiter->summary, err);
		else if (!is_answered)
			tell_cache(waiter);
		pthread_mutex_lock(&lock);
		later = waiter->next;
		if (is_answered || err) {
			DL_DELETE(waiters, waiter);
			waiting--;
			free(waiter);
		} else {
			any_interrupted |= waiter->is_interrupted;
		}
	}
	return any_interrupted;
}

static void *attend_waiters(void *unused)
{
	uint64_t next_look_ms = UINT64_MAX;

	request_take_desk();
	pthread_mutex_lock(&lock);
	for (;;) {
		bool retry;

		while (!should_review && thread_wait_until(&roused, &lock, next_look_ms))
			;
		retry = should_retry;
		should_retry = should_review = false;
		passing++;
		next_look_ms = review(retry) ? clock_ms() + SIGNAL_POLL_MS : UINT64_MAX;
		pthread_mutex_unlock(&lock);
		if (file_count_rescued() && gate_is_open()) {
			file_write_rescued();
			next_look_ms = MIN(next_look_ms, clock_ms() + RESCUE_RETRY_MS);
		}
		if (cipher_is_awake())
			cipher_rest();
		request_wipe_desk();
		passing--;
		pthread_mutex_lock(&lock);
	}
	return NULL;
}

int gate_start(enum gate_policy chosen)
{
	policy = chosen;
	return thread_start(attend_waiters, NULL, "gate");
}
