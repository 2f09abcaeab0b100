#include "proto/recovery.h"

#include <sodium.h>

#include "proto/derive.h"

struct recovery_key {
	uint8_t random[20];
	uint8_t checksum[4];
};

static void expand(struct key *secret, uint8_t checksum[4], const struct recovery_key *key)
{
	memset(secret, 0, sizeof(*secret));
	memcpy(secret->bytes, key->random, sizeof(key->random));
	derive_bytes(checksum, sizeof(key->checksum), secret, "recovery check", "", 0);
}

void recovery_generate(struct key *secret, char text[RECOVERY_TEXT_BYTES])
{
	char digits[RECOVERY_DIGITS + 1];
	struct recovery_key key;

	randombytes_buf(key.random, sizeof(key.random));
	expand(secret, key.checksum, &key);
	sodium_bin2hex(digits, sizeof(digits), (uint8_t *)&key, sizeof(key));
	typed_group(text, digits, RECOVERY_DIGITS);
	sodium_memzero(digits, sizeof(digits));
	sodium_memzero(&key, sizeof(key));
}

int recovery_parse(struct key *secret, const char *text, size_t size)
{
	char digits[RECOVERY_DIGITS];
	struct recovery_key key;
	uint8_t checksum[sizeof(key.checksum)];
	size_t count = typed_digits(digits, sizeof(digits), text, size);
	int err = -EBADMSG;

	if (count != RECOVERY_DIGITS) {
		err = count < RECOVERY_DIGITS ? -ENODATA : -E2BIG;
	} else if (!sodium_hex2bin((uint8_t *)&key, sizeof(key), digits, count, NULL, NULL, NULL)) {
		expand(secret, checksum, &key);
		if (!sodium_memcmp(checksum, key.checksum, sizeof(checksum)))
			err = 0;
	}
	sodium_memzero(digits, sizeof(digits));
	sodium_memzero(&key, sizeof(key));
	return err;
}
