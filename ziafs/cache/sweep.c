#include "ziafs/cache/sweep.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"

#define MIB ((uint64_t)1 << 20)

enum {
	REFILL_MAX = 256 << 10,
	/* Linux keeps a datagram of this size in runs of 4, 8, 4 and 2 pages. */
	RUNS_DATAGRAM_BYTES = 16000 + 14 * 4096,
	RUNS_SOCKETS = 8,
};

/* Beyond the CPUs' own lists, which overflow into shared ones. */
static const uint64_t RECENT_MOVABLE = 16 * MIB, RECENT_UNMOVABLE = 8 * MIB;
/*
 * Newer kernels let a CPU's lists grow to a gigabyte. A lock waits only for their newest pages,
 * this many on each CPU and on all together, and leaves the rest to the background.
 */
static const uint64_t RECENT_PER_CPU = 40 * MIB, RECENT_ALL_CPUS = 256 * MIB;
static const uint64_t STEP = MIB, MARGIN = 16 * MIB;

/* The sum of the numbers that follow a word at the start of a file's lines. */
static uint64_t sum_field(const char *path, const char *word)
{
	FILE *file = fopen(path, "re");
	uint64_t sum = 0;
	char line[256];

	while (file && fgets(line, sizeof(line), file)) {
		const char *start = line + strspn(line, " ");

		if (!strncmp(start, word, strlen(word)))
			sum += strtoull(start + strcspn(start, "0123456789"), NULL, 10);
	}
	if (file)
		fclose(file);
	return sum;
}

bool sweep_is_unneeded(void)
{
	FILE *file = fopen("/proc/cmdline", "re");
	bool wipes = false;
	char word[256];

	while (file && fscanf(file, "%255s", word) == 1)
		if (!strncmp(word, "init_on_free=", strlen("init_on_free=")))
			wipes = !strcmp(word, "init_on_free=1") || !strcmp(word, "init_on_free=on");
	if (file)
		fclose(file);
	return wipes;
}

static void move_to(int cpu)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}

void sweep_pin(cpu_set_t *saved)
{
	sched_getaffinity(0, sizeof(*saved), saved);
	move_to(sched_getcpu());
}

void sweep_unpin(const cpu_set_t *saved)
{
	sched_setaffinity(0, sizeof(*saved), saved);
}

/* Small pages, since huge ones would come from elsewhere than the pages just freed. */
static uint8_t *reserve(uint64_t size, int protection)
{
	void *area =
		mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (area == MAP_FAILED)
		return NULL;
	madvise(area, size, MADV_NOHUGEPAGE);
	return area;
}

void sweep_refill(size_t size)
{
	static _Thread_local uint8_t *area;

	if (!area)
		area = must(reserve(REFILL_MAX, PROT_READ | PROT_WRITE));
	madvise(area, MIN(size, (size_t)REFILL_MAX), MADV_POPULATE_WRITE);
	madvise(area, REFILL_MAX, MADV_DONTNEED);
}

/* Memory that a sweep holds, of one of the two kinds that the kernel has separate lists for. */
struct haul {
	bool is_movable;
	uint8_t *area;
	uint64_t size, limit;
};

/* Page tables are unmovable pages, and reading one byte in each stretch they cover makes one. */
static uint64_t span(const struct haul *haul, uint64_t size)
{
	return haul->is_movable ? size : size / sizeof(uint64_t) * (uint64_t)getpagesize();
}

static struct haul haul_start(bool is_movable, uint64_t limit)
{
	struct haul haul = { .is_movable = is_movable, .limit = limit };

	haul.area = reserve(span(&haul, limit), is_movable ? PROT_READ | PROT_WRITE : PROT_READ);
	return haul;
}

/* Returns false, with nothing taken, at the haul's limit. */
static bool haul_take(struct haul *haul, uint64_t size)
{
	if (!haul->area || haul->size + size > haul->limit)
		return false;
	if (haul->is_movable) {
		madvise(haul->area + haul->size, size, MADV_POPULATE_WRITE);
		/* Should memory run short after all, the kernel takes these back without swapping.
		 */
		madvise(haul->area + haul->size, size, MADV_FREE);
	} else {
		for (uint64_t done = 0; done < size; done += (uint64_t)getpagesize())
			(void)*(volatile uint8_t *)(haul->area + span(haul, haul->size + done));
	}
	haul->size += size;
	return true;
}

static void haul_end(struct haul *haul)
{
	if (haul->area)
		munmap(haul->area, span(haul, haul->limit));
}

void sweep_refill_unmovable(size_t size)
{
	struct haul haul = haul_start(false, roundup(size, (size_t)getpagesize()));

	haul_take(&haul, haul.limit);
	haul_end(&haul);
	/* When it has no unmovable page free, the kernel borrows a movable one. */
	sweep_refill(size);
}

static uint64_t cgroup_room(void)
{
	static const char *const limits[] = { "memory.max", "memory.high" };
	FILE *file = fopen("/proc/self/cgroup", "re");
	char line[1024], path[1100], *slash;
	uint64_t room = UINT64_MAX;
	bool found = false;

	while (file && !found && fgets(line, sizeof(line), file))
		found = !strncmp(line, "0::", 3);
	if (file)
		fclose(file);
	if (!found)
		return room;
	line[strcspn(line, "\n")] = '\0';
	do {
		uint64_t used;

		snprintf(path, sizeof(path), "/sys/fs/cgroup%s/memory.current", line + 3);
		used = sum_field(path, "");
		for (size_t i = 0; i < COUNT_OF(limits); i++) {
			uint64_t limit;

			snprintf(path, sizeof(path), "/sys/fs/cgroup%s/%s", line + 3, limits[i]);
			limit = sum_field(path, "");
			if (limit)
				room = MIN(room, limit > used ? limit - used : 0);
		}
		slash = strrchr(line, '/');
		if (slash)
			*slash = '\0';
	} while (slash);
	return room;
}

/* What can be allocated without making the kernel reclaim anything. */
static uint64_t room_to_sweep(void)
{
	FILE *file = fopen("/proc/zoneinfo", "re");
	unsigned long long free_pages = 0, high = 0;
	uint64_t room = 0;
	char line[256];

	while (file && fgets(line, sizeof(line), file)) {
		const char *start = line + strspn(line, " "), *number = strpbrk(line, "0123456789");

		if (!strncmp(start, "pages free", strlen("pages free")) && number) {
			free_pages = strtoull(number, NULL, 10);
		} else if (!strncmp(start, "high ", strlen("high ")) && number) {
			high = strtoull(number, NULL, 10);
		} else if (!strncmp(start, "protection:", strlen("protection:"))) {
			/* A low zone keeps this much more from allocations that could go higher. */
			high += strtoull(strrchr(line, ' '), NULL, 10);
			room += free_pages > high ? (free_pages - high) * (uint64_t)getpagesize()
						  : 0;
		}
	}
	if (file)
		fclose(file);
	room = MIN(room, cgroup_room());
	return room > MARGIN ? room - MARGIN : 0;
}

/* The free pages that a CPU keeps on lists of its own, which no other CPU can allocate. */
static uint64_t listed_bytes(int cpu)
{
	FILE *file = fopen("/proc/zoneinfo", "re");
	uint64_t pages = 0;
	char line[256];
	long current = -1;

	while (file && fgets(line, sizeof(line), file)) {
		const char *start = line + strspn(line, " ");

		if (!strncmp(start, "cpu:", strlen("cpu:")))
			current = strtol(start + strlen("cpu:"), NULL, 10);
		else if (current == cpu && !strncmp(start, "count:", strlen("count:")))
			pages += strtoull(start + strlen("count:"), NULL, 10);
	}
	if (file)
		fclose(file);
	return pages * (uint64_t)getpagesize();
}

/* Allocates until the CPU's lists stop shrinking: the one for this kind is then empty. */
static void empty_list(struct haul *haul, int cpu)
{
	uint64_t before, after = listed_bytes(cpu);

	do {
		before = after;
		if (!haul_take(haul, STEP + MIN(before, haul->limit) / 16 / STEP * STEP))
			return;
		after = listed_bytes(cpu);
	} while (after + STEP / 2 < before);
}

/* A CPU also lists runs of 2, 4 and 8 pages, which only such things as socket buffers are made of.
 */
static void take_runs(void)
{
	static uint8_t zeros[RUNS_DATAGRAM_BYTES];
	const int room = 1 << 20;
	int ends[RUNS_SOCKETS][2], count = 0;

	for (; count < RUNS_SOCKETS; count++) {
		if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends[count]))
			break;
		setsockopt(ends[count][0], SOL_SOCKET, SO_SNDBUF, &room, sizeof(room));
		for (int sent = 0; sent < 6; sent++)
			send(ends[count][0], zeros, sizeof(zeros), 0);
	}
	while (count--) {
		close(ends[count][0]);
		close(ends[count][1]);
	}
}

/* These pages do not count as free, so taking them brings the kernel no nearer to reclaim. */
static void sweep_cpu_lists(bool is_thorough)
{
	cpu_set_t cpus;

	sched_getaffinity(0, sizeof(cpus), &cpus);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		struct haul movable, unmovable;
		uint64_t room;

		if (!CPU_ISSET(cpu, &cpus))
			continue;
		move_to(cpu);
		room = is_thorough
			       ? 2 * listed_bytes(cpu) + 2 * STEP
			       : MIN(RECENT_PER_CPU, RECENT_ALL_CPUS / (uint64_t)CPU_COUNT(&cpus));
		room = MIN(room, cgroup_room() / 2);
		movable = haul_start(true, room);
		unmovable = haul_start(false, room);
		empty_list(&movable, cpu);
		empty_list(&unmovable, cpu);
		take_runs();
		haul_end(&unmovable);
		haul_end(&movable);
	}
	sweep_unpin(&cpus);
}

/* The CPUs' lists come last, since allocating refills them from the shared ones. */
static void sweep(uint64_t movable_max, uint64_t unmovable_max, bool is_thorough,
		  _Atomic uint64_t *swept)
{
	struct haul movable = haul_start(true, movable_max);
	struct haul unmovable = haul_start(false, unmovable_max);

	while ((is_thorough ? room_to_sweep() : cgroup_room()) >= 4 * STEP &&
	       (haul_take(&unmovable, 4 * STEP) || haul_take(&movable, 4 * STEP)))
		*swept = movable.size + unmovable.size;
	sweep_cpu_lists(is_thorough);
	haul_end(&unmovable);
	haul_end(&movable);
}

void sweep_recent(void)
{
	uint64_t listed = MIN(listed_bytes(sched_getcpu()), RECENT_PER_CPU);
	_Atomic uint64_t swept;

	sweep(listed + RECENT_MOVABLE, RECENT_UNMOVABLE, false, &swept);
}

void sweep_free_memory(uint64_t limit, _Atomic uint64_t *swept)
{
	const struct sched_param no_priority = { 0 };
	int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (fd >= 0) {
		dprintf(fd, "1000");
		close(fd);
	}
	sched_setscheduler(0, SCHED_IDLE, &no_priority);
	limit = MIN(limit, room_to_sweep());
	if (limit)
		sweep(limit + listed_bytes(sched_getcpu()), limit / 8, true, swept);
}

/* Free blocks below the largest size are handed out first, whenever they were freed. */
static uint64_t fragment_bytes(void)
{
	FILE *file = fopen("/proc/buddyinfo", "re");
	uint64_t pages = 0;
	char line[512];

	while (file && fgets(line, sizeof(line), file)) {
		char *at = strstr(line, "zone"), *next;
		uint64_t previous = 0;

		at = at ? at + strlen("zone") + strspn(at + strlen("zone"), " ") : line;
		at += strcspn(at, " ");
		for (int order = 0;; order++, at = next) {
			uint64_t blocks = strtoull(at, &next, 10);

			if (next == at)
				break;
			pages += previous;
			previous = blocks << order;
		}
	}
	if (file)
		fclose(file);
	return pages * (uint64_t)getpagesize();
}

uint64_t sweep_size_for(uint64_t freed)
{
	return fragment_bytes() + 2 * freed + 4 * MARGIN;
}

uint64_t sweep_eviction_count(void)
{
	return sum_field("/proc/vmstat", "pgsteal_file") +
	       sum_field("/proc/vmstat", "pgmigrate_success") +
	       sum_field("/proc/vmstat", "drop_pagecache");
}
