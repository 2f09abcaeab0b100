#include "fsck/fsck.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "fsck/entries.h"
#include "fsck/keep.h"
#include "fsck/lease.h"
#include "fsck/meta.h"
#include "fsck/report.h"
#include "fsck/seals.h"
#include "fsck/settings.h"
#include "ziafs/keys/direct.h"
#include "ziafs/store/epoch.h"

enum {
	/* Enough for a server that was just unmounted to let go. */
	CLAIM_PATIENCE_MS = 1500,
};

static int cannot_check(const char *path, int err)
{
	log_error("cannot check '%s': %s", path, strerror(-err));
	log_hint(err == -ESTALE ? "a directory was moved meanwhile; run the command again"
				: "check that the store is yours, and that its disk works");
	return EXIT_FAILURE;
}

/* store_open() knows which versions we can read, and has the words for a wrong path. */
static bool is_readable(const char *path)
{
	struct store parsed;

	return !store_open(&parsed, path) && !close(parsed.fd);
}

static int lacks_settings(const struct store *store, const char *path)
{
	if (is_readable(path) || !faccessat(store->fd, STORE_META, F_OK, 0)) {
		log_error("neither " STORE_SETTINGS " nor its spare copy can be authenticated");
		log_hint("restore " STORE_SETTINGS " from any backup: it never changes");
	}
	return EXIT_FAILURE;
}

/* Unlike direct_open(), this goes on if one copy of the settings is damaged. */
static int open_store(struct store *store, const char *path, bool repair)
{
	int err;

	store->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	err = store->fd >= 0 && repair ? store_claim(store->fd, CLAIM_PATIENCE_MS) : 0;
	if (err == -EBUSY) {
		log_error("cannot repair '%s': it is mounted, or in use by another command", path);
		log_hint("'zia status' shows where; unmount it with 'fusermount3 -u MOUNTPOINT'");
		return EXIT_FAILURE;
	}
	if (err)
		return cannot_check(path, err);
	err = store->fd < 0 ? -EBADMSG : settings_unlock(store);
	if (err == -EBADMSG)
		return lacks_settings(store, path);
	if (!err && settings_are_in_place(store) && !is_readable(path))
		return EXIT_FAILURE;
	if (!err)
		err = lease_enforce(store);
	if (err)
		return direct_explain(err);
	err = epoch_open(store->fd);
	return err ? cannot_check(path, err) : EXIT_SUCCESS;
}

static int gather_keys(const struct store *store, const char *path)
{
	int err = seals_load(store);

	if (err)
		return direct_explain(err);
	err = entries_survey(store);
	if (err)
		return cannot_check(path, err);
	err = seals_settle();
	if (err)
		return direct_explain(err);
	if (seals_any())
		return EXIT_SUCCESS;
	log_error("no key in '%s' opens with its " STORE_SETTINGS ", so nothing was changed", path);
	log_hint("restore " STORE_SETTINGS " and " STORE_META " from a backup of this store");
	return EXIT_FAILURE;
}

/* Epochs are what excuses a torn end, so they stay listed while one may be left. */
static int finish_repair(const struct store *store, bool is_complete)
{
	if (is_complete)
		return epoch_strike_off();
	epoch_close();
	return or_errno(syncfs(store->fd));
}

static void advise(const struct store *store, bool repair)
{
	if (repair)
		log_hint("see to what was not repaired, then run the command again");
	else if (store_claim(store->fd, 0) == -EBUSY)
		log_hint("the store is mounted, so a file being written can look damaged; unmount "
			 "it, then check again");
	else
		log_hint("restore those files from a backup, or run 'zia fsck STORE --repair'");
}

static int check(const struct store *store, const char *path, bool repair)
{
	int err, sync_err;

	keep_begin(store);
	meta_check(store);
	settings_check(store);
	seals_check_batches();
	/* Keys may be missing that are not lost, and sound files would be taken for damaged. */
	if (report_has_trouble())
		report_forbid_repairs();
	err = entries_check(store);
	sync_err = repair ? finish_repair(store, !err && !report_has_trouble()) : 0;
	report_end();
	if (err || sync_err)
		return cannot_check(path, err ? err : sync_err);
	if (!report_has_trouble())
		return EXIT_SUCCESS;
	advise(store, repair);
	return EXIT_FAILURE;
}

int fsck_run(const char *path, bool repair)
{
	static struct store store;
	int code;

	if (direct_init())
		return EXIT_FAILURE;
	report_begin(repair);
	code = open_store(&store, path, repair);
	if (!code)
		code = gather_keys(&store, path);
	if (!code)
		code = check(&store, path, repair);
	direct_end();
	return code;
}
