#include "proto/peer.h"

#include <stdio.h>
#include <sys/utsname.h>

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

void peer_generate_identity(struct identity *identity)
{
	crypto_sign_keypair(identity->public_key, identity->secret_key);
}

void peer_read_identity(struct reader *reader, struct identity *identity)
{
	const uint8_t *seed = reader_span(reader, crypto_sign_SEEDBYTES);

	if (seed)
		crypto_sign_seed_keypair(identity->public_key, identity->secret_key, seed);
}

void peer_write_identity(struct writer *writer, const struct identity *identity)
{
	crypto_sign_ed25519_sk_to_seed(writer_span(writer, crypto_sign_SEEDBYTES),
				       identity->secret_key);
}

bool peer_name_is_valid(const char *name)
{
	size_t length = strspn(name, LETTERS_AND_DIGITS "._-");

	return strspn(name, LETTERS_AND_DIGITS) && length <= PEER_NAME_MAX && !name[length];
}

void peer_default_name(char name[PEER_NAME_MAX + 1], const char *fallback)
{
	struct utsname host = { 0 };

	uname(&host);
	host.nodename[PEER_NAME_MAX] = '\0';
	snprintf(name, PEER_NAME_MAX + 1, "%.*s", PEER_NAME_MAX,
		 peer_name_is_valid(host.nodename) ? host.nodename : fallback);
}

void peer_read_name(struct reader *reader, char name[PEER_NAME_MAX + 1])
{
	size_t length = reader_count(reader, PEER_NAME_MAX);

	reader_copy(reader, name, length);
	name[length] = '\0';
	if (strlen(name) != length || !peer_name_is_valid(name))
		reader->failed = true;
}

void peer_write_name(struct writer *writer, const char *name)
{
	writer_u8(writer, (uint8_t)strlen(name));
	writer_copy(writer, name, strlen(name));
}

void peer_read(struct reader *reader, struct peer *peer)
{
	peer_read_name(reader, peer->name);
	reader_copy(reader, peer->public_key, IDENTITY_BYTES);
	reader_copy(reader, &peer->secret, KEY_BYTES);
}

void peer_write(struct writer *writer, const struct peer *peer)
{
	peer_write_name(writer, peer->name);
	writer_copy(writer, peer->public_key, IDENTITY_BYTES);
	writer_copy(writer, &peer->secret, KEY_BYTES);
}

bool peer_is_same_device(const struct peer *a, const struct peer *b)
{
	return memcmp(a->public_key, b->public_key, IDENTITY_BYTES) == 0;
}
