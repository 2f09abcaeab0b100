/* This user's running mounts. Asking never touches a mount itself, so it works while locked. */
#pragma once

#include <jansson.h>

/* An array of what each server says of itself. One that is silent has the state "unknown". */
json_t *mounts_ask(void);

/* The member of that array that a path is in, or NULL. */
json_t *mounts_find(json_t *mounts, const char *path);

const char *mounts_text(const json_t *mount, const char *key);
