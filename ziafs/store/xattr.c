#include "ziafs/store/xattr.h"

#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/secret.h"
#include "ziafs/store/base64.h"
#include "ziafs/store/lower.h"

#define PREFIX "user.zia."

enum {
	HASH_BYTES = 16,
};

struct stored_attribute {
	char name[sizeof(PREFIX) + BASE64_LENGTH(HASH_BYTES)];
	uint8_t *wrapped;
};

bool xattr_is_supported(const char *name)
{
	return !strncmp(name, "user.", strlen("user."));
}

static int hide_name(struct stored_attribute *stored, const struct store *store, const char *name)
{
	uint8_t hash[HASH_BYTES];
	int err = cipher_mac(hash, sizeof(hash), &store->settings.store_key.id, "xattr name", name,
			     strlen(name));

	if (err)
		return err;
	base64_encode(stpcpy(stored->name, PREFIX), hash, sizeof(hash));
	return 0;
}

int xattr_set(const struct store *store, int fd, const char *name, const void *value, size_t size,
	      int flags)
{
	size_t name_size = strlen(name) + 1, plain_size = name_size + size;
	uint8_t *plain = secret_alloc(XATTR_ROOM);
	uint8_t *wrapped = malloc(CIPHER_WRAP_BYTES + plain_size);
	struct stored_attribute stored;
	int err = plain && wrapped ? hide_name(&stored, store, name) : -ENOMEM;

	if (!err && plain_size > XATTR_ROOM)
		err = -E2BIG;
	if (!err) {
		memcpy(mempcpy(plain, name, name_size), value, size);
		err = cipher_wrap(wrapped, &store->settings.store_key.id, "xattr", plain,
				  plain_size);
	}
	secret_free(plain);
	if (!err)
		err = or_errno(setxattr(lower_fd_path(fd).text, stored.name, wrapped,
					CIPHER_WRAP_BYTES + plain_size, flags));
	free(wrapped);
	return err;
}

int xattr_remove(const struct store *store, int fd, const char *name)
{
	struct stored_attribute stored;
	int err = hide_name(&stored, store, name);

	return err ? err : or_errno(removexattr(lower_fd_path(fd).text, stored.name));
}

static int fetch(int fd, void *arg)
{
	const struct stored_attribute *stored = arg;

	return or_errno((int)getxattr(lower_fd_path(fd).text, stored->name, stored->wrapped,
				      XATTR_SIZE_MAX));
}

/* Gives the name, a zero byte and the value, and returns their length. */
static ssize_t load(uint8_t *plain, const struct store *store, int fd, const char *stored_name)
{
	struct stored_attribute stored = { .wrapped = must(malloc(XATTR_SIZE_MAX)) }, own;
	int size, err;

	snprintf(stored.name, sizeof(stored.name), "%s", stored_name);
	size = lower_as_owner(fd, fetch, &stored);
	err = size < 0 ? size : -EBADMSG;
	size -= CIPHER_WRAP_BYTES;
	if (size > 0)
		err = cipher_unwrap(plain, (size_t)size, &store->settings.store_key.id, "xattr",
				    stored.wrapped);
	free(stored.wrapped);
	if (!err)
		err = memchr(plain, 0, (size_t)size) ? hide_name(&own, store, (char *)plain)
						     : -EBADMSG;
	if (err)
		return err;
	return strcmp(own.name, stored_name) ? -EBADMSG : size;
}

ssize_t xattr_get(uint8_t *value, const struct store *store, int fd, const char *name)
{
	const ssize_t name_size = (ssize_t)strlen(name) + 1;
	struct stored_attribute stored;
	ssize_t size = hide_name(&stored, store, name);

	if (!size)
		size = load(value, store, fd, stored.name);
	if (size < 0)
		return size;
	memmove(value, value + name_size, (size_t)(size - name_size));
	return size - name_size;
}

ssize_t xattr_list(uint8_t *names, const struct store *store, int fd)
{
	char *list = must(malloc(XATTR_LIST_MAX));
	ssize_t size = listxattr(lower_fd_path(fd).text, list, XATTR_LIST_MAX);
	ssize_t used = size < 0 ? -errno : 0;

	for (const char *at = list; used >= 0 && at < list + size; at += strlen(at) + 1) {
		ssize_t loaded;

		if (strncmp(at, PREFIX, strlen(PREFIX)) != 0)
			continue;
		loaded = used > XATTR_LIST_MAX ? -E2BIG : load(names + used, store, fd, at);
		if (loaded >= 0)
			used += (ssize_t)strlen((char *)names + used) + 1;
		else if (loaded != -ENODATA)
			used = loaded;
	}
	free(list);
	return used;
}

int xattr_verify(const struct store *store, int fd, const char *stored_name)
{
	uint8_t *plain;
	ssize_t size;

	if (strncmp(stored_name, PREFIX, strlen(PREFIX)) != 0)
		return 0;
	if (strlen(stored_name) != strlen(PREFIX) + BASE64_LENGTH(HASH_BYTES))
		return -EBADMSG;
	plain = must(secret_alloc(XATTR_ROOM));
	size = load(plain, store, fd, stored_name);
	secret_free(plain);
	return size < 0 ? (int)size : 0;
}
