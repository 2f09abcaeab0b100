#include "base/address.h"

#include <stdio.h>
#include <string.h>

static bool is_port(const char *text)
{
	return *text && !text[strspn(text, "0123456789")] && strtoul(text, NULL, 10) <= UINT16_MAX;
}

/* Copies the host. Returns what follows it, or NULL. */
static const char *split_host(char host[NI_MAXHOST], const char *text)
{
	bool bracketed = *text == '[';
	const char *start = text + bracketed;
	size_t length = strcspn(start, bracketed ? "]" : ":");

	if (!length || length >= NI_MAXHOST || (bracketed && !start[length]))
		return NULL;
	snprintf(host, NI_MAXHOST, "%.*s", (int)length, start);
	return start + length + bracketed;
}

/* Only one address is kept, and a host's IPv6 ones are the likelier to change or go unheard. */
static const struct addrinfo *prefer_ipv4(const struct addrinfo *found)
{
	for (const struct addrinfo *each = found; each; each = each->ai_next)
		if (each->ai_family == AF_INET)
			return each;
	return found;
}

int address_parse(struct address *address, const char *text, int flags)
{
	const struct addrinfo hints = { .ai_flags = flags | AI_NUMERICSERV,
					.ai_socktype = SOCK_DGRAM };
	char host[NI_MAXHOST], default_port[NI_MAXSERV];
	const char *rest = split_host(host, text);
	const struct addrinfo *chosen;
	struct addrinfo *found;

	if (!rest || (*rest && (*rest != ':' || !is_port(rest + 1))))
		return -EINVAL;
	snprintf(default_port, sizeof(default_port), "%d", ADDRESS_USUAL_PORT);
	if (getaddrinfo(host, *rest ? rest + 1 : default_port, &hints, &found))
		return -ENOENT;
	chosen = prefer_ipv4(found);
	address->size = chosen->ai_addrlen;
	memcpy(&address->storage, chosen->ai_addr, chosen->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

void address_format(char text[ADDRESS_TEXT_BYTES], const struct address *address)
{
	char host[64] = "?", port[8] = "?";

	getnameinfo(&address->any, address->size, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(text, ADDRESS_TEXT_BYTES, address->any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s",
		 host, port);
}

const char *address_strerror(int err)
{
	if (err == -EINVAL)
		return "that is not HOST:PORT or [IPv6]:PORT";
	return err == -ENOENT ? "no such host" : strerror(-err);
}
