/* What every libFuzzer target has. Include it once, from the target's own file. */
#pragma once

#include <stddef.h>

#include "base/secret.h"

/* Stops the fuzzer with the input that broke a promise. */
#define FUZZ_CHECK(promise) ((promise) ? (void)0 : abort())

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__attribute__((constructor)) static void fuzz_init(void)
{
	FUZZ_CHECK(!secret_init(1 << 20));
}
