#include "base/thread.h"

#include <signal.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/secret.h"

enum {
	LOCKED_STACK_BYTES = 48 << 10,
};

struct start {
	void *(*run)(void *arg);
	void *arg;
	const char *name;
};

static void *begin(void *arg)
{
	struct start start = *(struct start *)arg;

	free(arg);
	pthread_setname_np(pthread_self(), start.name);
	if (mlock((char *)__builtin_frame_address(0) - LOCKED_STACK_BYTES, LOCKED_STACK_BYTES))
		log_error("cannot lock a thread's stack in memory; raise 'ulimit -l'");
	return start.run(start.arg);
}

int thread_start(void *(*run)(void *arg), void *arg, const char *name)
{
	struct start *start = must(malloc(sizeof(*start)));
	sigset_t all, old;
	pthread_t thread;
	int err;

	*start = (struct start){ run, arg, name };
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	/* The thread starts with a copy of our vector registers, which the kernel keeps in RAM. */
	secret_wipe_registers();
	err = pthread_create(&thread, NULL, begin, start);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (err)
		free(start);
	return err ? -err : -pthread_detach(thread);
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ms)
{
	uint64_t now_ms = clock_ms(), nanoseconds;
	struct timespec until;

	if (deadline_ms == UINT64_MAX)
		return !pthread_cond_wait(condition, lock);
	if (now_ms >= deadline_ms)
		return false;
	clock_gettime(CLOCK_MONOTONIC, &until);
	nanoseconds = (uint64_t)until.tv_nsec + (deadline_ms - now_ms) * 1000000;
	until.tv_sec += (time_t)(nanoseconds / 1000000000);
	until.tv_nsec = (long)(nanoseconds % 1000000000);
	return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until) == 0;
}
