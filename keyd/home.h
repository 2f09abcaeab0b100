/*
 * The directory of the token's files. Its socket is there too, so that a service and a login
 * session agree on it. Each call that fails has logged the cause and the next step.
 */
#pragma once

#include <limits.h>

#include "keyd/bindings.h"
#include "keyd/vault.h"

struct home {
	int fd;
	char path[PATH_MAX], socket[PATH_MAX];
};

MUST_CHECK int home_open(struct home *home);
bool home_has_token(const struct home *home);

/* Makes this process, until it ends, the only one that may change the token's files. */
MUST_CHECK int home_claim(const struct home *home);

MUST_CHECK int home_load_vault(const struct home *home, struct locked_vault *locked);
MUST_CHECK int home_load_bindings(const struct home *home, struct bindings *bindings);
