/* The entries of a directory: their names, and what each one is. */
#pragma once

#include "ziafs/store/store.h"

/* The two walks: one to count entries and offer keyfiles, and one to check. */
MUST_CHECK int entries_survey(const struct store *store);
MUST_CHECK int entries_check(const struct store *store);
