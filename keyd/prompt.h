/* Secrets from the user. Each call that fails has logged the cause and the next step. */
#pragma once

#include "keyd/pin.h"
#include "proto/keys.h"

/* Reads the file; with none, asks on the terminal, or reads standard input if that is not one. */
MUST_CHECK int prompt_pin(struct pin *pin, const char *file);

/* The same, but a terminal asks twice. With stdin_taken, the terminal is /dev/tty. */
MUST_CHECK int prompt_new_pin(struct pin *pin, const char *file, bool stdin_taken);

/* Reads standard input. */
MUST_CHECK int prompt_recovery_key(struct key *secret);
