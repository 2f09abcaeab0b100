/* The sockets and the loop of 'keyd run'. */
#pragma once

#include "keyd/token.h"

/*
 * Serves at an address (NULL: every one, on the usual port) until a signal ends it. On failure it
 * has logged the cause and the next step.
 */
MUST_CHECK int server_run(struct token *token, const char *listen, const char *control_path);
