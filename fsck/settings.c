#include "fsck/settings.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "fsck/keep.h"
#include "fsck/report.h"
#include "fsck/walk.h"
#include "ziafs/keys/direct.h"

#define SPARE "spare"

static int load(struct store *store, bool spare)
{
	struct settings *settings = &store->settings;
	ssize_t size =
		spare ? store_load_meta(store, SPARE, STORE_SETTINGS, settings, sizeof(*settings))
		      : file_load(store->fd, STORE_SETTINGS, settings, sizeof(*settings));

	if (size == -ENOENT)
		return -ENOENT;
	return size == sizeof(*settings) ? 0 : -EBADMSG;
}

/* Gives -ENOENT or -EBADMSG unless that copy has the store's settings. */
static int compare(const struct store *store, bool spare)
{
	struct store copy = { .fd = store->fd };
	int err = load(&copy, spare);

	if (err)
		return err;
	return memcmp(&copy.settings, &store->settings, sizeof(copy.settings)) ? -EBADMSG : 0;
}

bool settings_are_in_place(const struct store *store)
{
	return !compare(store, false);
}

static int unlock(struct store *store, bool spare)
{
	return load(store, spare) ? -EBADMSG : direct_unlock(store);
}

/* The settings of another store of the same owner are authentic too, but lack their batch. */
static bool has_own_batch(const struct store *store)
{
	static struct batch batch;

	return !batch_load(store, &store->settings.store_key.id, &batch);
}

int settings_unlock(struct store *store)
{
	struct store spare = { .fd = store->fd };
	int err = unlock(store, false), spare_err;

	/* A damaged audience looks like the wrong token. */
	if (err ? err != -EBADMSG && err != -EACCES : has_own_batch(store))
		return err;
	spare_err = unlock(&spare, true);
	if (!spare_err && (err || has_own_batch(&spare))) {
		*store = spare;
		return 0;
	}
	return spare_err && spare_err != -EBADMSG ? spare_err : err;
}

static int replace(const struct store *store, bool spare)
{
	int fd = spare ? store_open_meta(store->fd, SPARE, true) : store->fd, err;
	struct stat before;

	if (fd < 0)
		return fd;
	err = keep_before_replacing(fd, STORE_SETTINGS);
	walk_begin_edit(fd, &before);
	if (!err)
		err = file_save(fd, STORE_SETTINGS, &store->settings, sizeof(store->settings));
	walk_end_edit(fd, &before);
	if (spare)
		close(fd);
	return err;
}

static void check_copy(const struct store *store, bool spare)
{
	int err = compare(store, spare);
	bool repair;

	if (!err)
		return;
	report_enter(NULL, spare ? STORE_META "/" SPARE "/" STORE_SETTINGS : STORE_SETTINGS);
	if (err == -ENOENT && spare)
		repair = report_note("the settings have no spare copy");
	else
		repair = report_fault("the settings are %s", err == -ENOENT ? "lost" : "damaged");
	if (repair)
		report_repair(replace(store, spare), "written from the other copy");
	report_leave();
}

void settings_check(const struct store *store)
{
	check_copy(store, false);
	check_copy(store, true);
}
