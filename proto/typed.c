#include "proto/typed.h"

#include <ctype.h>

void typed_group(char *out, const char *digits, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (i && i % 4 == 0)
			*out++ = '-';
		*out++ = (char)toupper((unsigned char)digits[i]);
	}
	*out = '\0';
}

size_t typed_digits(char *digits, size_t capacity, const char *text, size_t size)
{
	size_t count = 0;

	for (size_t i = 0; i < size; i++) {
		int c = tolower((unsigned char)text[i]);

		if (!isascii(c) || !isalnum(c))
			continue;
		if (c == 'o')
			c = '0';
		else if (c == 'i' || c == 'l')
			c = '1';
		if (count < capacity)
			digits[count] = (char)c;
		count++;
	}
	return count;
}
