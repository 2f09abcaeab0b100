#include "ziafs/store/symlink.h"

#include <string.h>
#include <unistd.h>

#include "ziafs/store/base64.h"

enum {
	OVERHEAD = ID_BYTES + CIPHER_WRAP_BYTES,
	IN_PLACE_MAX = 3000,
	REFERENCE_LENGTH = BASE64_LENGTH(CIPHER_SALT_BYTES),
};

struct sealed_target {
	struct id key;
	uint8_t wrapped[CIPHER_WRAP_BYTES + PATH_MAX - 1];
};

int symlink_encrypt(char stored[PATH_MAX], const struct store *store, const struct id *key,
		    const char *target)
{
	struct sealed_target sealed = { .key = *key };
	size_t length = strlen(target);
	int err;

	if (length >= PATH_MAX)
		return -ENAMETOOLONG;
	err = cipher_wrap(sealed.wrapped, key, "link", target, length);
	if (err)
		return err;
	if (length <= IN_PLACE_MAX) {
		base64_encode(stored, (const uint8_t *)&sealed, OVERHEAD + length);
		return 0;
	}
	base64_encode(stored, sealed.wrapped, CIPHER_SALT_BYTES);
	return store_save_meta(store, "long", stored, &sealed, OVERHEAD + length);
}

/* Returns the length of the plain target. */
static ssize_t load(struct sealed_target *sealed, const struct store *store, int fd,
		    const char *name)
{
	char stored[PATH_MAX];
	ssize_t length = readlinkat(fd, name, stored, sizeof(stored) - 1), size;

	if (length < 0)
		return -errno;
	stored[length] = '\0';
	size = base64_decode((uint8_t *)sealed, sizeof(*sealed), stored, (size_t)length);
	if (size == CIPHER_SALT_BYTES)
		size = store_load_meta(store, "long", stored, sealed, sizeof(*sealed));
	return size > OVERHEAD ? size - OVERHEAD : -EBADMSG;
}

int symlink_read(char target[PATH_MAX], const struct store *store, int fd, const char *name)
{
	struct sealed_target sealed;
	ssize_t length = load(&sealed, store, fd, name);

	if (length < 0)
		return (int)length;
	target[length] = '\0';
	return cipher_unwrap(target, (size_t)length, &sealed.key, "link", sealed.wrapped);
}

off_t symlink_plain_size(const struct store *store, int fd, const char *name, off_t stored_size)
{
	struct sealed_target sealed;
	off_t size = stored_size == REFERENCE_LENGTH ? load(&sealed, store, fd, name)
						     : stored_size * 3 / 4 - OVERHEAD;

	return size > 0 ? size : 0;
}

int symlink_needs(struct id *key, char long_name[NAME_MAX + 1], const struct store *store, int fd,
		  const char *name)
{
	struct sealed_target sealed;
	ssize_t length = readlinkat(fd, name, long_name, NAME_MAX);

	long_name[length == REFERENCE_LENGTH ? length : 0] = '\0';
	length = load(&sealed, store, fd, name);
	if (length < 0)
		return (int)length;
	*key = sealed.key;
	return 0;
}
