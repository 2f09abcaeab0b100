/* A token's UDP address, and its text: HOST:PORT, with an IPv6 address in brackets. */
#pragma once

#include <netdb.h>
#include <sys/socket.h>

#include "base/util.h"

enum {
	ADDRESS_USUAL_PORT = 9420,
	ADDRESS_TEXT_BYTES = 80,
};

struct address {
	socklen_t size;
	union {
		struct sockaddr any;
		struct sockaddr_storage storage;
	};
};

/*
 * The port may be left out. flags are getaddrinfo()'s: without AI_NUMERICHOST a host name is
 * looked up, which can block. Returns -EINVAL for bad syntax and -ENOENT for an unknown host.
 */
MUST_CHECK int address_parse(struct address *address, const char *text, int flags);
void address_format(char text[ADDRESS_TEXT_BYTES], const struct address *address);

/* strerror() for a negative errno, which also words the two from address_parse(). */
const char *address_strerror(int err);
