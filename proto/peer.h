/* Who is at each end of the link: a device's own key, and what pairing tells it of the other. */
#pragma once

#include <sodium.h>

#include "proto/bytes.h"
#include "proto/keys.h"

enum {
	IDENTITY_BYTES = crypto_sign_PUBLICKEYBYTES,
	PEER_NAME_MAX = 32,
	PEER_BYTES_MAX = 1 + PEER_NAME_MAX + IDENTITY_BYTES + KEY_BYTES,
};

/* A device's long-term signing key. Its seed is what is stored. */
struct identity {
	uint8_t public_key[IDENTITY_BYTES];
	uint8_t secret_key[crypto_sign_SECRETKEYBYTES];
};

struct peer {
	char name[PEER_NAME_MAX + 1];
	uint8_t public_key[IDENTITY_BYTES];
	struct key secret; /* shared by the two since they were paired */
};

void peer_generate_identity(struct identity *identity);
void peer_read_identity(struct reader *reader, struct identity *identity);
void peer_write_identity(struct writer *writer, const struct identity *identity);

/* A letter or digit, then any of those, '.', '_' and '-': safe in a shell or on a terminal. */
bool peer_name_is_valid(const char *name);

/* This machine's host name, or the fallback if that is not a valid name. */
void peer_default_name(char name[PEER_NAME_MAX + 1], const char *fallback);

/* An invalid name fails the reader. */
void peer_read_name(struct reader *reader, char name[PEER_NAME_MAX + 1]);
void peer_write_name(struct writer *writer, const char *name);

/* A peer in a state file. */
void peer_read(struct reader *reader, struct peer *peer);
void peer_write(struct writer *writer, const struct peer *peer);

bool peer_is_same_device(const struct peer *a, const struct peer *b);
