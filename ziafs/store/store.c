#include "ziafs/store/store.h"

#include <endian.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"

#define MAGIC "ZIASTORE"

enum {
	FORMAT_VERSION = 1,
};

static int read_settings(struct store *store, const char *path)
{
	union {
		struct settings settings;
		uint8_t room_for_later_versions[4096];
	} file = { 0 };
	ssize_t size = file_load(store->fd, STORE_SETTINGS, &file, sizeof(file));
	bool is_ours = size > 0 && !memcmp(file.settings.magic, MAGIC, strlen(MAGIC));
	uint32_t version;

	memcpy(&version, file.settings.version, sizeof(version));
	if (size == -ENOENT) {
		log_error("'%s' is not a ZIA store: it has no " STORE_SETTINGS, path);
		log_hint("check the path, or make a store with 'zia init'");
	} else if (size < 0) {
		log_error("cannot read " STORE_SETTINGS " in '%s': %s", path, strerror((int)-size));
		log_hint("check that it is a plain file, and that it is yours");
	} else if (is_ours && le32toh(version) > FORMAT_VERSION) {
		log_error("'%s' has format version %u, which is newer than this ZIA", path,
			  le32toh(version));
		log_hint("upgrade ZIA");
	} else if (!is_ours || size != sizeof(struct settings)) {
		log_error(STORE_SETTINGS " in '%s' is damaged", path);
		log_hint("'zia fsck STORE --repair' restores it from its spare copy");
	} else {
		store->settings = file.settings;
		return 0;
	}
	return -EINVAL;
}

int store_open(struct store *store, const char *path)
{
	int err;

	store->fd = or_errno(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	if (store->fd < 0) {
		log_error("cannot open the store '%s': %s", path, strerror(-store->fd));
		log_hint("check the path, or make a store with 'zia init'");
		return store->fd;
	}
	err = read_settings(store, path);
	if (err)
		close(store->fd);
	return err;
}

int store_claim(int store_fd, int patience_ms)
{
	uint64_t deadline_ms = clock_ms() + (uint64_t)patience_ms;

	while (flock(store_fd, LOCK_EX | LOCK_NB)) {
		if (errno != EWOULDBLOCK)
			return -errno;
		if (clock_ms() >= deadline_ms)
			return -EBUSY;
		usleep(1000);
	}
	return 0;
}

static int compute_mac(uint8_t mac[32], const struct settings *settings)
{
	return cipher_mac(mac, sizeof(settings->mac), &settings->store_key.id, "settings", settings,
			  offsetof(struct settings, mac));
}

int store_verify(const struct store *store)
{
	uint8_t mac[sizeof(store->settings.mac)];
	int err = compute_mac(mac, &store->settings);

	if (err)
		return err;
	return crypto_verify_32(mac, store->settings.mac) ? -EBADMSG : 0;
}

/* It could not be made later on a full disk, which is when people delete. */
static int make_room_for_removals(const struct store *store)
{
	int fd = store_open_meta(store->fd, "removed", true);

	return fd < 0 ? fd : or_errno(close(fd));
}

int store_save_settings(struct store *store)
{
	struct settings *settings = &store->settings;
	uint32_t version = htole32(FORMAT_VERSION);
	int err;

	memcpy(settings->magic, MAGIC, sizeof(settings->magic));
	memcpy(settings->version, &version, sizeof(version));
	err = cipher_waiting_key(settings->waiting_key, &settings->store_key.id);
	if (!err)
		err = compute_mac(settings->mac, settings);
	/* Every seal is bound to the store id, so the loss of one small file must not lose that. */
	if (!err)
		err = store_save_meta(store, "spare", STORE_SETTINGS, settings, sizeof(*settings));
	if (!err)
		err = make_room_for_removals(store);
	return err ? err : file_save(store->fd, STORE_SETTINGS, settings, sizeof(*settings));
}

static int open_folder(int parent_fd, const char *name, bool create)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	int fd = or_errno(openat(parent_fd, name, flags));

	if (fd == -ENOTDIR || fd == -ELOOP)
		return -EBADMSG;
	if (fd != -ENOENT || !create)
		return fd;
	if ((mkdirat(parent_fd, name, 0700) && errno != EEXIST) || fsync(parent_fd))
		return -errno;
	return or_errno(openat(parent_fd, name, flags));
}

int store_open_meta(int store_fd, const char *folder, bool create)
{
	int meta_fd = open_folder(store_fd, STORE_META, create), fd;

	if (meta_fd < 0)
		return meta_fd;
	fd = open_folder(meta_fd, folder, create);
	close(meta_fd);
	return fd;
}

ssize_t store_load_meta(const struct store *store, const char *folder, const char *name, void *data,
			size_t capacity)
{
	int fd = store_open_meta(store->fd, folder, false);
	ssize_t size;

	if (fd < 0)
		return fd;
	size = file_load(fd, name, data, capacity);
	close(fd);
	return size;
}

int store_save_meta(const struct store *store, const char *folder, const char *name,
		    const void *data, size_t size)
{
	int fd = store_open_meta(store->fd, folder, true), err;

	if (fd < 0)
		return fd;
	err = file_save(fd, name, data, size);
	close(fd);
	return err;
}
