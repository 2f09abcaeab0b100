#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/secret.h"
#include "zia/commands.h"
#include "ziafs/keys/direct.h"
#include "ziafs/store/lower.h"

static int cannot_make(const char *path, int err)
{
	log_error("cannot make a store in '%s': %s", path, strerror(-err));
	log_hint("name a new or empty directory that you may write to");
	return EXIT_FAILURE;
}

static int check_empty(const char *path)
{
	DIR *listing = opendir(path);
	struct dirent *entry;
	int result;

	if (!listing)
		return errno == ENOENT ? EXIT_SUCCESS : cannot_make(path, -errno);
	do
		result = lower_next(listing, &entry);
	while (result > 0 && !strcmp(entry->d_name, "lost+found"));
	if (result > 0 && !faccessat(dirfd(listing), STORE_SETTINGS, F_OK, 0)) {
		log_error("'%s' is a store already", path);
		log_hint("mount it with 'zia mount', or name an empty directory");
	} else if (result > 0) {
		log_error("'%s' is not empty", path);
		log_hint("name an empty directory, mount it, and then move your files into the "
			 "mount");
	}
	closedir(listing);
	return result < 0 ? cannot_make(path, result) : result ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* The settings come last: they are what makes the directory a store. */
static int write_store(struct store *store, const char *path, const struct batch *keys)
{
	int err;

	if (mkdir(path, 0700) && errno != EEXIST)
		return -errno;
	store->fd = or_errno(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	store->settings.store_key = keys->sealed[0];
	err = store->fd < 0 ? store->fd : batch_save(store, keys);
	if (!err)
		err = keyfile_create(store->fd, &keys->sealed[1]);
	if (!err)
		err = store_save_settings(store);
	return err;
}

int command_init(int argc, char **argv)
{
	static struct batch keys;
	struct store store = { 0 };
	int err;

	if (argc != 2 || argv[1][0] == '-')
		return command_misused(argv[0]);
	if (check_empty(argv[1]) || secret_init(DIRECT_ARENA_BYTES) || direct_init())
		return EXIT_FAILURE;
	randombytes_buf(&store.settings.store_id, sizeof(store.settings.store_id));
	batch_name_keys(&keys, 2);
	err = direct_fetch(&store, &keys, true);
	if (err)
		return direct_explain(err);
	err = write_store(&store, argv[1], &keys);
	direct_end();
	if (err)
		return cannot_make(argv[1], err);
	log_print("Made the store '%s'. Next: zia mount STORE MOUNTPOINT", argv[1]);
	return EXIT_SUCCESS;
}
