/*
 * The paper's ZIA-NPC, which has no key cache: linked into a copy of the server, this has the token
 * unseal a key before each access to the store. It costs what that would; the key goes unused.
 */
#include <pthread.h>

#include "base/secret.h"
#include "keyiod/client.h"
#include "ziafs/store/content.h"
#include "ziafs/store/directory.h"
#include "ziafs/tree/node.h"

/* The linker's --wrap sends calls of a function to __wrap_NAME, and __real_NAME to the function. */
#define WRAP(name) __typeof__(name) __wrap_##name, __real_##name
WRAP(content_read);
WRAP(content_write);
WRAP(directory_find);

static int ask_token(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static int fd = -1;
	const struct settings *settings = &tree_store->settings;
	struct key *key = must(secret_alloc(sizeof(*key)));
	bool opened = false;
	int err;

	pthread_mutex_lock(&lock);
	if (fd < 0)
		fd = client_connect(false);
	err = client_unseal(fd, &settings->store_id, &settings->store_key, key, &opened, 1);
	pthread_mutex_unlock(&lock);
	secret_free(key);
	return err || !opened ? -EIO : 0;
}

ssize_t __wrap_content_read(const struct content *content, uint8_t *out, size_t size,
			    uint64_t offset)
{
	int err = ask_token();

	return err ? err : __real_content_read(content, out, size, offset);
}

int __wrap_content_write(struct content *content, const uint8_t *data, size_t size, uint64_t offset)
{
	int err = ask_token();

	return err ? err : __real_content_write(content, data, size, offset);
}

int __wrap_directory_find(const struct directory *directory, const struct store *store, int fd,
			  const char *plain, struct stored_name *stored, struct stat *st,
			  uint32_t *birth)
{
	int err = ask_token();

	return err ? err : __real_directory_find(directory, store, fd, plain, stored, st, birth);
}
