/*
 * Names, link targets and extended attributes. Each input is taken as a stored one, which must be
 * refused, and as what an authentic one holds, which reaches the parsers behind the cipher.
 */
#include <sys/param.h>
#include <sys/xattr.h>

#include "tests/fuzz/scratch_store.h"
#include "ziafs/store/base64.h"
#include "ziafs/store/name.h"
#include "ziafs/store/symlink.h"
#include "ziafs/store/xattr.h"

#define LONG_NAME "AAAAAAAAAAAAAAAAAAAAAA"
#define ATTRIBUTE "user.zia." LONG_NAME

static void try_name(const char *text, const uint8_t *data, size_t size)
{
	uint8_t sealed[CIPHER_TAG_BYTES + 128];
	size_t padded = MIN(size, (size_t)128) / 16 * 16;
	struct stored_name again;
	struct name stored, plain;

	snprintf(stored.text, sizeof(stored.text), "%s", text);
	FUZZ_CHECK(name_decrypt(&plain, &store, &known_key, stored.text) == -EBADMSG);
	FUZZ_CHECK(name_decrypt(&plain, &store, &known_key, LONG_NAME) == -EBADMSG);
	if (!padded)
		return;
	FUZZ_CHECK(!cipher_seal_name(sealed, &known_key, data, padded));
	base64_encode(stored.text, sealed, CIPHER_TAG_BYTES + padded);
	FUZZ_CHECK(name_shape(stored.text) == NAME_REGULAR);
	if (name_decrypt(&plain, &store, &known_key, stored.text))
		return;
	FUZZ_CHECK(*plain.text && !strchr(plain.text, '/') && strcmp(plain.text, "..") != 0);
	FUZZ_CHECK(!name_encrypt(&again, &known_key, plain.text) &&
		   !strcmp(again.text, stored.text));
	/* As a conflict copy. */
	strncat(stored.text, text, NAME_MAX - strlen(stored.text));
	if (!name_decrypt(&plain, &store, &known_key, stored.text))
		FUZZ_CHECK(strlen(plain.text) <= NAME_MAX);
}

/* The link is made in RAM, since freeing its block on a disk is slow. */
static int read_link(char target[PATH_MAX], const char *stored)
{
	char path[PATH_MAX];
	int err;

	snprintf(path, sizeof(path), "/dev/shm%s", strrchr(store_path, '/'));
	FUZZ_CHECK(!symlink(stored, path));
	FUZZ_CHECK(symlink_plain_size(&store, AT_FDCWD, path, (off_t)strlen(stored)) >= 0);
	err = symlink_read(target, &store, AT_FDCWD, path);
	unlink(path);
	return err;
}

static void try_link(const char *text)
{
	char stored[PATH_MAX], target[PATH_MAX];

	FUZZ_CHECK(read_link(target, LONG_NAME) < 0);
	if (!*text)
		return;
	FUZZ_CHECK(read_link(target, text) < 0);
	/* A longer one would leave a file behind at each run. */
	if (strlen(text) <= 3000)
		FUZZ_CHECK(!symlink_encrypt(stored, &store, &known_key, text) &&
			   !read_link(target, stored) && !strcmp(target, text));
}

static void refuse_attribute(const uint8_t *value, size_t size)
{
	static uint8_t names[2 * XATTR_ROOM];

	FUZZ_CHECK(!fsetxattr(store.fd, ATTRIBUTE, value, size, 0));
	FUZZ_CHECK(xattr_list(names, &store, store.fd) == -EBADMSG);
}

static void try_attribute(const uint8_t *data, size_t size)
{
	static uint8_t wrapped[CIPHER_WRAP_BYTES + 2048], value[XATTR_ROOM];

	size = MIN(size, sizeof(wrapped) - CIPHER_WRAP_BYTES);
	refuse_attribute(data, size);
	if (size) {
		FUZZ_CHECK(!cipher_wrap(wrapped, &known_key, "xattr", data, size));
		refuse_attribute(wrapped, CIPHER_WRAP_BYTES + size);
	}
	FUZZ_CHECK(!fremovexattr(store.fd, ATTRIBUTE));
	FUZZ_CHECK(!xattr_set(&store, store.fd, "user.a", data, size, 0));
	FUZZ_CHECK(xattr_get(value, &store, store.fd, "user.a") == (ssize_t)size &&
		   !memcmp(value, data, size));
	FUZZ_CHECK(!xattr_remove(&store, store.fd, "user.a"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char text[PATH_MAX] = "";

	memcpy(text, data, MIN(size, sizeof(text) - 1));
	put_file(STORE_META "/long/" LONG_NAME, data, size);
	try_name(text, data, size);
	try_link(text);
	try_attribute(data, size);
	return 0;
}
