#include "fsck/keyfiles.h"

#include "fsck/contents.h"
#include "fsck/keep.h"
#include "fsck/report.h"
#include "fsck/seals.h"
#include "ziafs/store/epoch.h"
#include "ziafs/store/lower.h"

enum {
	/* A search tries every key of the store, so it is not made for each of many bad names. */
	FAILED_SEARCHES_MAX = 8,
};

static void add_key(struct directory *directory, const struct id *id)
{
	size_t at = directory->key_count++;

	directory->keys = must(reallocarray(directory->keys, directory->key_count, sizeof(*id)));
	for (; at && memcmp(&directory->keys[at - 1], id, sizeof(*id)) > 0; at--)
		directory->keys[at] = directory->keys[at - 1];
	directory->keys[at] = *id;
}

static int create(int dir_fd, const struct sealed_key *sealed)
{
	struct stat before;
	int err;

	walk_begin_edit(dir_fd, &before);
	err = keyfile_create(dir_fd, sealed);
	walk_end_edit(dir_fd, &before);
	return err;
}

/* mkdir does not sync, so a crash can leave a keyfile empty. */
static bool report_bad_keyfile(int dir_fd, const char *name)
{
	struct stat st;

	if (lower_stat(dir_fd, name, &st, NULL) || !S_ISREG(st.st_mode) || st.st_size)
		return report_fault("its keyfile is damaged");
	return epoch_any_unclean() ? report_note("a crash left its keyfile empty")
				   : report_fault("its keyfile is empty");
}

static void check_keyfile(struct keyfiles *keyfiles, const char *name, const struct id *id)
{
	const int fd = keyfiles->visit->fd;
	struct sealed_key right, found;
	int err = seals_get(id, &right);

	if (err == -ENOKEY) {
		if (report_fault("a keyfile is not this store's, or its key is lost"))
			report_repair(keep_move(fd, name), "taken away");
		return;
	}
	add_key(&keyfiles->directory, id);
	if (err) {
		report_failure(err);
	} else if ((keyfile_load(keyfiles->store, fd, id, &found) ||
		    memcmp(&found, &right, sizeof(right)) != 0) &&
		   report_bad_keyfile(fd, name)) {
		err = keep_move(fd, name);
		report_repair(err ? err : create(fd, &right), "rebuilt from its batch");
	}
}

void keyfiles_check(struct keyfiles *keyfiles, const struct store *store, const struct visit *visit)
{
	*keyfiles = (struct keyfiles){ .store = store, .visit = visit };
	for (size_t i = 0; i < visit->count; i++) {
		const char *name = visit->items[i].name;
		struct id id;

		if (!keyfile_parse_name(name, &id))
			continue;
		report_enter(NULL, name);
		check_keyfile(keyfiles, name, &id);
		report_leave();
	}
}

struct riddle {
	const struct store *store;
	const char *stored;
};

static bool opens(const struct id *key, const void *arg)
{
	const struct riddle *riddle = arg;
	struct name plain;

	return !name_decrypt(&plain, riddle->store, key, riddle->stored);
}

/*
 * A file's header names its directory's key unless the file was moved. Where the directory has a
 * key, one that another directory uses is not taken: the entry was moved here below the mount.
 */
static bool find_key(struct keyfiles *keyfiles, const struct item *item, struct id *key)
{
	const struct riddle riddle = { keyfiles->store, item->name };
	const bool has_none = !keyfiles->directory.key_count;

	if (S_ISREG(item->type) && !contents_key(keyfiles->visit->fd, item->name, key) &&
	    (has_none || !seals_has_keyfile(key)) && opens(key, &riddle))
		return true;
	if (keyfiles->failed_searches == FAILED_SEARCHES_MAX)
		return false;
	if (seals_search(key, false, opens, &riddle) ||
	    (has_none && seals_search(key, true, opens, &riddle)))
		return true;
	keyfiles->failed_searches++;
	return false;
}

void keyfiles_recover(struct keyfiles *keyfiles, const struct item *item)
{
	struct sealed_key sealed;
	struct id key;

	if (!find_key(keyfiles, item, &key))
		return;
	add_key(&keyfiles->directory, &key);
	report_enter(NULL, keyfile_name(&key).text);
	if (report_fault("its keyfile is lost")) {
		int err = seals_get(&key, &sealed);

		report_repair(err ? err : create(keyfiles->visit->fd, &sealed),
			      "rebuilt from its batch");
	}
	report_leave();
}

int keyfiles_need_key(struct keyfiles *keyfiles, struct id *key)
{
	if (!keyfiles->directory.key_count) {
		struct sealed_key sealed;
		int err = seals_make(&sealed);

		if (!err)
			err = create(keyfiles->visit->fd, &sealed);
		if (err)
			return err;
		add_key(&keyfiles->directory, &sealed.id);
	}
	return directory_key(&keyfiles->directory, key);
}
