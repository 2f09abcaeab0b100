/*
 * Every use of a derived key. Callers name keys by id and never see them, and no call here does
 * I/O, so a thread that is stuck in the lower file system holds no key that cipher_rest() cannot
 * wipe. Calls fail as keytable_need() does, or with -EBADMSG for input that is not authentic.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/util.h"
#include "proto/keys.h"

enum {
	CIPHER_TAG_BYTES = 16,
	CIPHER_SALT_BYTES = 16,
	CIPHER_WRAP_BYTES = CIPHER_SALT_BYTES + CIPHER_TAG_BYTES,
	CIPHER_PUBLIC_KEY_BYTES = 32,
};

/* A file's header, and so the name of its keys. */
struct file_key {
	struct id key_id;
	uint8_t salt[CIPHER_SALT_BYTES];
};

struct block_trailer {
	uint8_t selector[4];
	uint8_t nonce[12];
	uint8_t tag[CIPHER_TAG_BYTES];
};

/* Call after secret_init() and before any other use of OpenSSL, whose heap it moves there. */
MUST_CHECK int cipher_init(void);

/* Wipes every thread's key schedules. They are made again on demand. */
void cipher_rest(void);

/* Whether this thread has used a key since then. */
bool cipher_is_awake(void);

/* A block is encrypted from two pieces, its bytes and an 8-byte note, into one ciphertext. */
MUST_CHECK int cipher_seal_block(uint8_t *sealed, struct block_trailer *trailer,
				 const struct file_key *key, uint64_t number, const uint8_t *bytes,
				 size_t size, const uint8_t note[8]);
MUST_CHECK int cipher_open_block(uint8_t *bytes, size_t size, uint8_t note[8],
				 const struct file_key *key, uint64_t number, const uint8_t *sealed,
				 const struct block_trailer *trailer);

/* Deterministic. The sealed form is CIPHER_TAG_BYTES longer than size. */
MUST_CHECK int cipher_seal_name(uint8_t *sealed, const struct id *key, const void *plain,
				size_t size);
MUST_CHECK int cipher_open_name(void *plain, size_t size, const struct id *key,
				const uint8_t *sealed);

/* Salted. The wrapped form is CIPHER_WRAP_BYTES longer than size. */
MUST_CHECK int cipher_wrap(uint8_t *wrapped, const struct id *key, const char *label,
			   const void *plain, size_t size);
MUST_CHECK int cipher_unwrap(void *plain, size_t size, const struct id *key, const char *label,
			     const uint8_t *wrapped);

/* A keyed hash of data. */
MUST_CHECK int cipher_mac(void *mac, size_t size, const struct id *key, const char *label,
			  const void *data, size_t data_size);

/* Encrypts or decrypts part of a stream in place, with no integrity. It is for RAM alone. */
MUST_CHECK int cipher_mask(uint8_t *data, size_t size, const struct file_key *key, uint64_t offset);

/* The key pair for waiting requests: anyone can crypto_box_seal() to it. */
MUST_CHECK int cipher_waiting_key(uint8_t public_key[CIPHER_PUBLIC_KEY_BYTES],
				  const struct id *key);
MUST_CHECK int cipher_open_waiting(uint8_t *plain, const struct id *key, const uint8_t *box,
				   size_t box_size);
