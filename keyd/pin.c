#include "keyd/pin.h"

#include <ctype.h>
#include <string.h>

int pin_parse(struct pin *pin, const char *text, size_t size)
{
	static const char mark[] = { '\xef', '\xbb', '\xbf' };
	const char *end = text + size;

	if (size >= sizeof(mark) && memcmp(text, mark, sizeof(mark)) == 0)
		text += sizeof(mark);
	while (text < end && isspace((unsigned char)*text))
		text++;
	while (text < end && isspace((unsigned char)end[-1]))
		end--;
	size = (size_t)(end - text);
	for (size_t i = 0; i < size; i++)
		if (iscntrl((unsigned char)text[i]) && text[i] != '\t')
			return -EILSEQ;
	if (size < PIN_MIN || size > PIN_MAX)
		return size < PIN_MIN ? -ENODATA : -E2BIG;
	memcpy(pin->text, text, size);
	pin->size = size;
	return 0;
}
