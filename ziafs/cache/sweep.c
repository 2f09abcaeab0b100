#include "ziafs/cache/sweep.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/util.h"

#define MIB ((uint64_t)1 << 20)

enum {
	REFILL_MAX = 256 << 10,
};

static const uint64_t RECENT_MOVABLE = 16 * MIB, RECENT_UNMOVABLE = 4 * MIB;
static const uint64_t STEP = 4 * MIB, MARGIN = 16 * MIB;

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

/* Memory that a sweep holds. The kernel keeps separate free lists for the two kinds. */
struct haul {
	uint8_t *movable, *unmovable;
	uint64_t movable_size, unmovable_size;
};

/* Page tables are unmovable pages, and reading one byte in each stretch they cover makes one. */
static uint64_t table_span(uint64_t table_bytes)
{
	return table_bytes / sizeof(uint64_t) * (uint64_t)getpagesize();
}

static void take_unmovable(struct haul *haul, uint64_t size)
{
	const uint64_t page = (uint64_t)getpagesize(), end = haul->unmovable_size + size;

	for (; haul->unmovable && haul->unmovable_size < end; haul->unmovable_size += page)
		(void)*(volatile uint8_t *)(haul->unmovable + table_span(haul->unmovable_size));
}

static void take_movable(struct haul *haul, uint64_t size)
{
	if (!haul->movable)
		return;
	madvise(haul->movable + haul->movable_size, size, MADV_POPULATE_WRITE);
	/* Should memory run short after all, the kernel takes these back without swapping. */
	madvise(haul->movable + haul->movable_size, size, MADV_FREE);
	haul->movable_size += size;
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

static void visit_cpus(struct haul *haul, const cpu_set_t *cpus)
{
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, cpus) || room_to_sweep() < RECENT_MOVABLE + RECENT_UNMOVABLE)
			continue;
		move_to(cpu);
		take_movable(haul, RECENT_MOVABLE);
		take_unmovable(haul, RECENT_UNMOVABLE);
	}
	sweep_unpin(cpus);
}

static void sweep(uint64_t beyond_recent, _Atomic uint64_t *swept)
{
	uint64_t movable_max, unmovable_max;
	struct haul haul = { 0 };
	cpu_set_t cpus;

	sched_getaffinity(0, sizeof(cpus), &cpus);
	movable_max = (uint64_t)CPU_COUNT(&cpus) * RECENT_MOVABLE + beyond_recent;
	unmovable_max = (uint64_t)CPU_COUNT(&cpus) * RECENT_UNMOVABLE + beyond_recent / 8;
	haul.movable = reserve(movable_max, PROT_READ | PROT_WRITE);
	haul.unmovable = reserve(table_span(unmovable_max), PROT_READ);
	visit_cpus(&haul, &cpus);
	while (haul.movable && haul.movable_size + STEP <= movable_max && room_to_sweep() >= STEP) {
		if (haul.unmovable && haul.unmovable_size + STEP <= unmovable_max)
			take_unmovable(&haul, STEP);
		else
			take_movable(&haul, STEP);
		*swept = haul.movable_size + haul.unmovable_size;
	}
	if (haul.movable)
		munmap(haul.movable, movable_max);
	if (haul.unmovable)
		munmap(haul.unmovable, table_span(unmovable_max));
}

void sweep_recent(void)
{
	_Atomic uint64_t swept;

	sweep(0, &swept);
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
	sweep(MIN(limit, room_to_sweep()), swept);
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
