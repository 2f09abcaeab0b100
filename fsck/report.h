/* What a check tells its user: where it is, what it finds there, and how far it has come. */
#pragma once

#include <stddef.h>

#include "base/util.h"

void report_begin(bool repairing);
void report_forbid_repairs(void);

/* Findings are about the present place. With a NULL plain name, the plain path stays as it is. */
void report_enter(const char *plain, const char *stored);
void report_leave(void);
const char *report_stored_path(void);

/* Each returns whether to repair what it tells of. A note is no fault of the store. */
__attribute__((format(printf, 1, 2))) bool report_fault(const char *format, ...);
__attribute__((format(printf, 1, 2))) bool report_note(const char *format, ...);

/* A fault that is only that the place cannot be read. An entry that has gone is none. */
void report_failure(int err);

/* More about the last finding, and how its repair went. */
__attribute__((format(printf, 1, 2))) void report_detail(const char *format, ...);
__attribute__((format(printf, 2, 3))) void report_repair(int err, const char *format, ...);

/* Progress, which is shown on a terminal. */
void report_expect(size_t entries);
void report_advance(size_t entries, uint64_t bytes);

/* Whether a fault remains, or a repair failed. */
bool report_has_trouble(void);
void report_end(void);
