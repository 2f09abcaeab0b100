/*
 * census PAGES PROGRAM...
 *
 * For each line of input, prints one character for each page of physical memory: the position
 * among the arguments of a program that holds it, or else (s)lab, page (c)ache, (f)ree or
 * (o)ther. It stays running, with its memory already touched, so that asking reuses no free page.
 */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <linux/kernel-page-flags.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PRESENT (1ULL << 63)
#define FILE_OR_SHARED (1ULL << 61)
#define FRAME ((1ULL << 55) - 1)

enum {
	PAGE = 4096,
	BATCH = 512,
};

static char *owners;
static size_t pages;

static char kind_of(uint64_t flags)
{
	if (flags >> KPF_SLAB & 1)
		return 's';
	if (flags >> KPF_BUDDY & 1)
		return 'f';
	if (flags >> KPF_ANON & 1 || flags >> KPF_SWAPBACKED & 1)
		return 'o';
	return flags >> KPF_LRU & 1 || flags >> KPF_UPTODATE & 1 ? 'c' : 'o';
}

static void mark_kinds(void)
{
	int fd = open("/proc/kpageflags", O_RDONLY);
	uint64_t flags[BATCH];
	size_t page = 0;
	ssize_t length;

	if (fd < 0)
		err(1, "kpageflags");
	memset(owners, 'o', pages);
	while ((length = read(fd, flags, sizeof(flags))) > 0)
		for (size_t i = 0; i < length / sizeof(*flags) && page < pages; i++)
			owners[page++] = kind_of(flags[i]);
	close(fd);
}

/* A mapped file's pages stay the kernel's. The entries of pagemap must lack the bits in unless. */
static void mark_range(int pagemap, uint64_t first, uint64_t end, uint64_t unless, char owner)
{
	uint64_t entries[BATCH];

	for (; first < end; first += BATCH) {
		ssize_t length = pread(pagemap, entries, sizeof(entries), (off_t)first * 8);

		for (ssize_t i = 0; i < length / 8 && first + i < end; i++) {
			uint64_t frame = entries[i] & FRAME;

			if (entries[i] & PRESENT && !(entries[i] & unless) && frame < pages &&
			    owners[frame] != 'c')
				owners[frame] = owner;
		}
	}
}

static FILE *open_in(const char *process, const char *name)
{
	char path[300];

	snprintf(path, sizeof(path), "/proc/%s/%s", process, name);
	return fopen(path, "r");
}

static void mark_process(const char *process, const char *program, char owner)
{
	FILE *files[] = { open_in(process, "comm"), open_in(process, "maps"),
			  open_in(process, "pagemap") };
	char line[512];

	if (files[0] && files[1] && files[2] && fgets(line, sizeof(line), files[0]) &&
	    !strcmp(strtok(line, "\n"), program))
		while (fgets(line, sizeof(line), files[1])) {
			char *dash;
			uint64_t start = strtoull(line, &dash, 16);
			uint64_t end = strtoull(dash + 1, NULL, 16);
			uint64_t unless = strstr(line, " rw-s ") ? 0 : FILE_OR_SHARED;

			if (!strstr(line, " ---p "))
				mark_range(fileno(files[2]), start / PAGE, end / PAGE, unless,
					   owner);
		}
	for (size_t i = 0; i < 3; i++)
		if (files[i])
			fclose(files[i]);
}

int main(int argc, char **argv)
{
	DIR *processes = opendir("/proc");

	pages = strtoul(argv[1], NULL, 10);
	owners = calloc(pages + 1, 1);
	if (!processes || !owners || mlockall(MCL_CURRENT))
		err(1, "census");
	while (getchar() == '\n') {
		mark_kinds();
		rewinddir(processes);
		for (struct dirent *entry; (entry = readdir(processes));)
			for (int i = 2; i < argc && strtol(entry->d_name, NULL, 10) > 0; i++)
				mark_process(entry->d_name, argv[i], (char)('0' + i - 2));
		puts(owners);
		fflush(stdout);
	}
	return 0;
}
