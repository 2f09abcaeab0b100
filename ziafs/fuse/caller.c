#include "ziafs/fuse/caller.h"

#include <ctype.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/secret.h"
#include "base/thread.h"

#define BIT(signal) ((uint64_t)1 << ((signal)-1))

enum {
	SEARCH_MS = 200,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t searched = PTHREAD_COND_INITIALIZER;
static pid_t *stopped;
static size_t stopped_count;

static FILE *open_proc(pid_t thread, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", thread, name);
	return fopen(path, "re");
}

enum caller_signal caller_signal(pid_t thread)
{
	const uint64_t asks_to_end = BIT(SIGINT) | BIT(SIGTERM) | BIT(SIGHUP) | BIT(SIGQUIT);
	const uint64_t harmless = BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGURG) | BIT(SIGWINCH) |
				  BIT(SIGSTOP) | BIT(SIGTSTP) | BIT(SIGTTIN) | BIT(SIGTTOU);
	FILE *status = open_proc(thread, "status");
	uint64_t pending = 0, held_off = 0, caught = 0;
	char line[256];

	/* It is in another PID namespace, or hidden from us. All we know is that it got a signal.
	 */
	if (!status)
		return CALLER_ASKED_TO_END;
	while (fgets(line, sizeof(line), status)) {
		uint64_t signals = strtoull(line + strcspn(line, "\t"), NULL, 16);

		if (!strncmp(line, "SigPnd:", 7) || !strncmp(line, "ShdPnd:", 7))
			pending |= signals;
		else if (!strncmp(line, "SigBlk:", 7) || !strncmp(line, "SigIgn:", 7))
			held_off |= signals;
		else if (!strncmp(line, "SigCgt:", 7))
			caught = signals;
	}
	fclose(status);
	pending &= ~held_off;
	if (pending & ~caught & ~harmless)
		return CALLER_DYING;
	return pending & asks_to_end ? CALLER_ASKED_TO_END : CALLER_UNDISTURBED;
}

/* Yama may hide this from us. */
static bool is_known_to_be_in_read(pid_t thread)
{
	FILE *file = open_proc(thread, "syscall");
	char line[32] = "";
	long number;

	if (!file)
		return false;
	number = fgets(line, sizeof(line), file) && isdigit(*line) ? strtol(line, NULL, 10) : -1;
	fclose(file);
	return number == SYS_read || number == SYS_pread64 || number == SYS_readv ||
	       number == SYS_preadv || number == SYS_preadv2;
}

static bool has_mapped(pid_t thread, uint64_t ino)
{
	FILE *maps = open_proc(thread, "maps");
	char wanted[24], found[24], buffer[4096];
	bool has = !maps;

	snprintf(wanted, sizeof(wanted), "%llu", (unsigned long long)ino);
	/* Its lines have plain names in them, so keep stdio's buffer where it gets wiped. */
	if (maps)
		setvbuf(maps, buffer, _IOFBF, sizeof(buffer));
	while (!has && fscanf(maps, "%*s %*s %*s %*s %23s%*[^\n]", found) == 1)
		has = !strcmp(found, wanted);
	if (maps)
		fclose(maps);
	return has;
}

/* Whoever is second to be done with it frees it. */
struct search {
	pid_t thread;
	uint64_t ino;
	bool is_found, is_finished, is_abandoned;
};

static void *search_mappings(void *arg)
{
	struct search *search = arg;
	bool is_found = has_mapped(search->thread, search->ino);

	secret_wipe_traces();
	pthread_mutex_lock(&lock);
	search->is_found = is_found;
	search->is_finished = true;
	if (search->is_abandoned)
		free(search);
	pthread_cond_broadcast(&searched);
	pthread_mutex_unlock(&lock);
	return NULL;
}

bool caller_may_be_faulting(pid_t thread, uint64_t ino)
{
	uint64_t deadline_ms = clock_ms() + SEARCH_MS;
	struct search *search;
	bool may;

	if (is_known_to_be_in_read(thread))
		return false;
	/* On a thread of its own: a waiting fault can hold the lock that its mappings are under. */
	search = must(malloc(sizeof(*search)));
	*search = (struct search){ .thread = thread, .ino = ino, .is_found = true };
	if (thread_start(search_mappings, search, "mappings"))
		search->is_finished = true;
	pthread_mutex_lock(&lock);
	while (!search->is_finished && thread_wait_until(&searched, &lock, deadline_ms))
		;
	may = search->is_found;
	search->is_abandoned = true;
	if (search->is_finished)
		free(search);
	pthread_mutex_unlock(&lock);
	return may;
}

bool caller_stop(pid_t thread)
{
	size_t i = 0;

	/* To the thread itself, so that it has a signal pending when its request fails. */
	if (thread <= 1 || syscall(SYS_tkill, thread, SIGSTOP))
		return false;
	pthread_mutex_lock(&lock);
	while (i < stopped_count && stopped[i] != thread)
		i++;
	if (i == stopped_count) {
		stopped = must(reallocarray(stopped, ++stopped_count, sizeof(*stopped)));
		stopped[i] = thread;
	}
	pthread_mutex_unlock(&lock);
	return true;
}

void caller_continue_all(void)
{
	pthread_mutex_lock(&lock);
	while (stopped_count)
		kill(stopped[--stopped_count], SIGCONT);
	pthread_mutex_unlock(&lock);
}
