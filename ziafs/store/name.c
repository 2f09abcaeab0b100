#include "ziafs/store/name.h"

#include <string.h>

#include "ziafs/store/base64.h"

enum {
	PAD = 16,
	SHORT_MAX = 128,
	LONG_LENGTH = BASE64_LENGTH(CIPHER_TAG_BYTES),
};

/* The greatest length of a stored name that is at most limit, or 0. */
static size_t valid_length_within(size_t limit)
{
	for (int padded = SHORT_MAX; padded >= 0; padded -= PAD) {
		size_t length = BASE64_LENGTH(CIPHER_TAG_BYTES + (size_t)padded);

		if (length <= limit)
			return length;
	}
	return 0;
}

enum name_shape name_shape(const char *stored)
{
	size_t length = valid_length_within(strspn(stored, BASE64_ALPHABET));

	if (!length)
		return NAME_STRAY;
	return stored[length] ? NAME_SUFFIXED : NAME_REGULAR;
}

int name_encrypt(struct stored_name *stored, const struct id *key, const char *plain)
{
	size_t length = strlen(plain), size = (length + PAD - 1) / PAD * PAD;
	struct name padded = { "" };
	int err;

	if (length > NAME_MAX)
		return -ENAMETOOLONG;
	memcpy(padded.text, plain, length);
	err = cipher_seal_name(stored->sealed, key, padded.text, size);
	if (err)
		return err;
	stored->long_size = size > SHORT_MAX ? CIPHER_TAG_BYTES + size : 0;
	base64_encode(stored->text, stored->sealed,
		      CIPHER_TAG_BYTES + (size > SHORT_MAX ? 0 : size));
	return 0;
}

static ssize_t load_long(uint8_t *sealed, size_t capacity, const struct store *store)
{
	char tag[LONG_LENGTH + 1], loaded_tag[LONG_LENGTH + 1];
	ssize_t size;

	base64_encode(tag, sealed, CIPHER_TAG_BYTES);
	size = store_load_meta(store, "long", tag, sealed, capacity);
	if (size == -EMFILE || size == -EIO)
		return size;
	if (size <= CIPHER_TAG_BYTES + SHORT_MAX || size % PAD)
		return -EBADMSG;
	base64_encode(loaded_tag, sealed, CIPHER_TAG_BYTES);
	return strcmp(tag, loaded_tag) ? -EBADMSG : size;
}

static bool is_well_formed(const struct name *name, size_t size)
{
	size_t length = strnlen(name->text, size);

	return length + PAD > size && length <= NAME_MAX &&
	       sodium_is_zero((const uint8_t *)name->text + length, size - length) &&
	       !strchr(name->text, '/') && strcmp(name->text, ".") != 0 &&
	       strcmp(name->text, "..") != 0;
}

static int decrypt_prefix(struct name *plain, const struct store *store, const struct id *key,
			  const char *stored, size_t length)
{
	uint8_t sealed[CIPHER_TAG_BYTES + sizeof(plain->text)];
	ssize_t size = base64_decode(sealed, sizeof(sealed), stored, length);
	int err;

	if (size == CIPHER_TAG_BYTES)
		size = load_long(sealed, sizeof(sealed), store);
	if (size < 0)
		return (int)size;
	*plain = (struct name){ "" };
	err = cipher_open_name(plain->text, (size_t)size - CIPHER_TAG_BYTES, key, sealed);
	if (err)
		return err;
	return is_well_formed(plain, (size_t)size - CIPHER_TAG_BYTES) ? 0 : -EBADMSG;
}

int name_decrypt(struct name *plain, const struct store *store, const struct id *key,
		 const char *stored)
{
	size_t length = valid_length_within(strspn(stored, BASE64_ALPHABET));

	/* A suffix may itself start with letters of the alphabet, so try each place to cut. */
	for (; length; length = valid_length_within(length - 1)) {
		int err = decrypt_prefix(plain, store, key, stored, length);

		if (!err)
			name_append(plain, stored + length);
		if (err != -EBADMSG)
			return err;
		if (!stored[length])
			break;
	}
	return -EBADMSG;
}

void name_append(struct name *name, const char *suffix)
{
	size_t extra = strlen(suffix);

	memcpy(name->text + strnlen(name->text, NAME_MAX - extra), suffix, extra + 1);
}

int name_save(const struct store *store, const struct stored_name *stored)
{
	if (!stored->long_size)
		return 0;
	return store_save_meta(store, "long", stored->text, stored->sealed, stored->long_size);
}
