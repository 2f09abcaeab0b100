#include "ziafs/tree/reaper.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "base/thread.h"

enum {
	THREADS_MAX = 4,
	QUEUE_MAX = 32,
	ROOMY_BYTES = 1 << 30,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER, is_done = PTHREAD_COND_INITIALIZER;
static int queue[QUEUE_MAX];
static uint64_t queued, taken, closed;
static unsigned threads;

static void *reap(void *unused)
{
	pthread_mutex_lock(&lock);
	for (;;) {
		int fd;

		while (taken == queued)
			pthread_cond_wait(&has_work, &lock);
		fd = queue[taken++ % QUEUE_MAX];
		pthread_mutex_unlock(&lock);
		close(fd);
		pthread_mutex_lock(&lock);
		closed++;
		pthread_cond_broadcast(&is_done);
	}
	return NULL;
}

static bool hand_over(int fd)
{
	bool has_room;

	pthread_mutex_lock(&lock);
	if (queued - closed >= threads && threads < THREADS_MAX)
		threads += !thread_start(reap, NULL, "reaper");
	has_room = threads && queued - taken < QUEUE_MAX;
	if (has_room) {
		queue[queued++ % QUEUE_MAX] = fd;
		pthread_cond_signal(&has_work);
	}
	pthread_mutex_unlock(&lock);
	return has_room;
}

void reaper_close(int fd)
{
	struct statvfs disk;

	if (fstatvfs(fd, &disk) || (uint64_t)disk.f_bavail * disk.f_frsize < ROOMY_BYTES ||
	    !hand_over(fd))
		close(fd);
}

void reaper_wait(void)
{
	pthread_mutex_lock(&lock);
	for (uint64_t last = queued; closed < last;)
		pthread_cond_wait(&is_done, &lock);
	pthread_mutex_unlock(&lock);
}
