/* Digits that people copy by hand: recovery keys and pairing codes. */
#pragma once

#include <stddef.h>

/* Room for that many digits in groups of four, with dashes between and a NUL after. */
#define TYPED_BYTES(digits) ((digits) / 4 * 5)

void typed_group(char *out, const char *digits, size_t count);

/*
 * Keeps the letters and digits of text, in lower case, reading O as 0 and I or L as 1. Returns
 * how many there are, which may be more than it had the capacity to store.
 */
size_t typed_digits(char *digits, size_t capacity, const char *text, size_t size);
