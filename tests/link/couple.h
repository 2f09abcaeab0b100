/* A laptop's link and a token in one process, paired, with no sockets and no files. */
#pragma once

#include "keyd/token.h"
#include "proto/link.h"

struct couple {
	struct identity laptop;
	struct link link;
	struct token token;
};

/* The token is unlocked, and hands what it sends to send(). */
void couple_init(struct couple *couple, void (*send)(void *context, const struct datagram *datagram,
						     const struct address *to));
