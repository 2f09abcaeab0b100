/*
 * Overwrites freed memory, which the kernel leaves as it was, by allocating it again. A CPU hands
 * out first the pages that it freed last.
 */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the kernel wipes what it frees (init_on_free), so that no sweep is needed. */
bool sweep_is_unneeded(void);

/* Keeps this thread on its CPU, from before it frees pages until it has them again. */
void sweep_pin(cpu_set_t *saved);
void sweep_unpin(const cpu_set_t *saved);

/* Overwrites the pages that this thread has just freed, at most 256 KiB. */
void sweep_refill(size_t size);

/* The same for pages of the kernel's own, such as its copies of pages under writeback. */
void sweep_refill_unmovable(size_t size);

/*
 * Overwrites what every CPU has freed lately. It takes a fraction of a second, and about 30 MiB
 * whether or not the kernel has to reclaim them.
 */
void sweep_recent(void);

/*
 * Overwrites up to limit bytes of free memory, at idle priority, and stops short of the level at
 * which the kernel would reclaim. It is meant for a process of its own, which may be killed.
 */
void sweep_free_memory(uint64_t limit, _Atomic uint64_t *swept);

/* How much to sweep to reach pages that were all freed just now, without being overwritten. */
uint64_t sweep_size_for(uint64_t freed);

/* A number that changes whenever the kernel evicts or moves pages by itself. */
uint64_t sweep_eviction_count(void);
