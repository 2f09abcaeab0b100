/* Epochs tell a file that a crash left torn from one that was cut. See docs/disk-format.md. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

/* Reads every laptop's list. The store must be claimed, or else only read. */
MUST_CHECK int epoch_open(int store_fd);

/* The epoch to stamp on blocks now. The first call after a quiet spell syncs the list. */
MUST_CHECK int epoch_current(uint64_t *epoch);

/* Keeps an epoch unclean for good, after a failed write that could not be undone. */
void epoch_abandon(uint64_t epoch);

bool epoch_is_unclean(uint64_t epoch);
bool epoch_was_unclean_at(time_t time);

/* Reads the other laptops' lists again. Returns whether any epoch is unclean. */
bool epoch_any_unclean(void);

/* Ends writing, without waiting for the disk. Returns what to give epoch_settle(), or 0. */
uint64_t epoch_close(void);

/*
 * Syncs, and strikes off what epoch_close() left. The caller has closed the store, so that its
 * disk can be unmounted meanwhile.
 */
void epoch_settle(const char *store_path, uint64_t newest);

/*
 * Syncs, and strikes off all of this laptop's epochs. The caller has claimed the store, has stored
 * every torn end, and writes no more.
 */
MUST_CHECK int epoch_strike_off(void);
