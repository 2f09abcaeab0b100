/* The shape of zia.meta: folders where folders belong, and files in them. */
#pragma once

#include "ziafs/store/store.h"

/* Comes before any other repair, since they all keep things there. */
void meta_check(const struct store *store);
