/* The commands of keyd. Each returns the exit code. */
#pragma once

#include "keyd/home.h"

struct options {
	const char *pin_file, *listen, *name;
	bool recover;
};

int command_init(const struct home *home, const struct options *options);
int command_run(const struct home *home, const struct options *options);
int command_pair(const struct home *home, const struct options *options);
int command_status(const struct home *home, const struct options *options);
int command_unlock(const struct home *home, const struct options *options);
int command_lock(const struct home *home, const struct options *options);
int command_unbind(const struct home *home, const struct options *options);
