#include "base/secret.h"

#include <pthread.h>
#include <sodium.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/log.h"

enum {
	GRAIN = 64,
	/* One free list for each multiple of GRAIN; the last holds every larger size. */
	LISTS = 64,
	STACK_WIPE_BYTES = 32 << 10,
};

struct chunk {
	size_t size;
	struct chunk *next_free;
	alignas(16) unsigned char data[];
};

static struct {
	pthread_mutex_t lock;
	unsigned char *start;
	size_t size, used;
	struct chunk *free[LISTS];
} arena = { .lock = PTHREAD_MUTEX_INITIALIZER };

int secret_init(size_t arena_bytes)
{
	const struct rlimit no_core = { 0, 0 };
	void *start =
		mmap(NULL, arena_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED || sodium_init() < 0 || setrlimit(RLIMIT_CORE, &no_core) ||
	    prctl(PR_SET_DUMPABLE, 0) || madvise(start, arena_bytes, MADV_DONTDUMP)) {
		log_error("cannot set up memory for keys: %s", strerror(errno));
		return -ENOMEM;
	}
	if (mlock(start, arena_bytes)) {
		log_error("cannot lock %zu KiB of memory for keys: %s", arena_bytes >> 10,
			  strerror(errno));
		log_hint("raise the limit that 'ulimit -l' shows, then try again");
		return -ENOMEM;
	}
	arena.start = start;
	arena.size = arena_bytes;
	return 0;
}

static struct chunk **free_list(size_t size)
{
	return &arena.free[size / GRAIN < LISTS ? size / GRAIN : LISTS - 1];
}

static struct chunk *chunk_of(void *secret)
{
	return (struct chunk *)secret - 1;
}

void *secret_alloc(size_t size)
{
	struct chunk **link, *chunk;

	if (size > arena.size)
		return NULL;
	size = (sizeof(*chunk) + size + GRAIN - 1) / GRAIN * GRAIN;
	pthread_mutex_lock(&arena.lock);
	for (link = free_list(size); *link && (*link)->size != size;)
		link = &(*link)->next_free;
	chunk = *link;
	if (chunk) {
		*link = chunk->next_free;
	} else if (size <= arena.size - arena.used) {
		chunk = (struct chunk *)(arena.start + arena.used);
		chunk->size = size;
		arena.used += size;
	}
	pthread_mutex_unlock(&arena.lock);
	return chunk ? chunk->data : NULL;
}

void *secret_realloc(void *secret, size_t size)
{
	size_t room = secret ? chunk_of(secret)->size - sizeof(struct chunk) : 0;
	void *larger;

	if (secret && size <= room)
		return secret;
	larger = secret_alloc(size);
	if (larger && secret) {
		memcpy(larger, secret, room);
		secret_free(secret);
	}
	return larger;
}

void secret_free(void *secret)
{
	struct chunk *chunk, **list;

	if (!secret)
		return;
	chunk = chunk_of(secret);
	sodium_memzero(secret, chunk->size - sizeof(*chunk));
	pthread_mutex_lock(&arena.lock);
	list = free_list(chunk->size);
	chunk->next_free = *list;
	*list = chunk;
	pthread_mutex_unlock(&arena.lock);
}

void secret_wipe_arena(void)
{
	sodium_memzero(arena.start, arena.size);
}

/* Not inlined: vector registers are the caller's to save, so none is live here. */
__attribute__((noinline)) void secret_wipe_registers(void)
{
#if defined(__x86_64__)
	if (__builtin_cpu_supports("avx512vl"))
		__asm__ volatile(".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
				 "vpxord %xmm\\n, %xmm\\n, %xmm\\n\n.endr");
	if (__builtin_cpu_supports("avx"))
		__asm__ volatile("vzeroall");
	else
		__asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
				 "pxor %xmm\\n, %xmm\\n\n.endr");
#elif defined(__aarch64__)
	/* The low halves of v8 to v15 belong to the caller. */
	__asm__ volatile(".irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
			 "movi v\\n\\().16b, #0\n.endr\n"
			 ".irp n,8,9,10,11,12,13,14,15\nmov v\\n\\().d[1], xzr\n.endr");
#endif
}

__attribute__((noinline, no_sanitize_address)) void secret_wipe_traces(void)
{
	unsigned char below[STACK_WIPE_BYTES];

	sodium_memzero(below, sizeof(below));
	secret_wipe_registers();
}
