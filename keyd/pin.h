/* A PIN: any one line of text. */
#pragma once

#include <stddef.h>

#include "base/util.h"

enum {
	PIN_MIN = 4,
	PIN_MAX = 256,
};

struct pin {
	size_t size;
	char text[PIN_MAX];
};

/*
 * Drops a byte-order mark and the white space at both ends. Returns -ENODATA if what is left is
 * too short, -E2BIG if it is too long, and -EILSEQ if it is not one line of text.
 */
MUST_CHECK int pin_parse(struct pin *pin, const char *text, size_t size);
