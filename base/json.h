/* For the programs that link Jansson. */
#pragma once

#include <jansson.h>
#include <limits.h>
#include <stdio.h>

/* JSON is UTF-8 and a path need not be. If it is not, its bytes above ASCII become \xNN. */
static inline json_t *json_path(const char *path)
{
	json_t *string = json_string(path);
	char escaped[4 * PATH_MAX], *end = escaped;

	if (string)
		return string;
	for (const unsigned char *at = (const unsigned char *)path; *at; at++)
		end += snprintf(end, 5, *at < 0x80 ? "%c" : "\\x%02x", *at);
	return json_string(escaped);
}
