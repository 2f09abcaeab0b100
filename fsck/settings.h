/* zia.store and its spare copy, each of which can stand in for the other. */
#pragma once

#include "ziafs/store/store.h"

/* Sets store->settings from a copy that is authentic. Fails as direct_unlock() does. */
MUST_CHECK int settings_unlock(struct store *store);

/* Whether zia.store itself holds those. */
bool settings_are_in_place(const struct store *store);

void settings_check(const struct store *store);
