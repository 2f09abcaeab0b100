/* The store's one spelling of bytes as text. */
#pragma once

#include <sodium.h>
#include <sys/types.h>

#include "base/util.h"

#define BASE64_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
#define BASE64_LENGTH(bytes) (((bytes)*4 + 2) / 3)

static inline void base64_encode(char *text, const uint8_t *bytes, size_t size)
{
	sodium_bin2base64(text, BASE64_LENGTH(size) + 1, bytes, size,
			  sodium_base64_VARIANT_URLSAFE_NO_PADDING);
}

/* Returns the count of bytes, or -EBADMSG. */
static inline ssize_t base64_decode(uint8_t *bytes, size_t capacity, const char *text,
				    size_t length)
{
	size_t size;

	if (sodium_base642bin(bytes, capacity, text, length, NULL, &size, NULL,
			      sodium_base64_VARIANT_URLSAFE_NO_PADDING))
		return -EBADMSG;
	return (ssize_t)size;
}
