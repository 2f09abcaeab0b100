#include "fsck/entries.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>
#include <uthash.h>

#include "fsck/attributes.h"
#include "fsck/contents.h"
#include "fsck/keep.h"
#include "fsck/report.h"
#include "fsck/seals.h"
#include "ziafs/store/base64.h"
#include "ziafs/store/keytable.h"
#include "ziafs/store/lower.h"
#include "ziafs/store/symlink.h"

#define UNKNOWN_NAME "?"

/* A file with several names, until the last of them has been seen. */
struct linked {
	struct inode {
		uint64_t device, number;
	} inode;
	nlink_t names_left;
	bool is_sound;
	UT_hash_handle hh;
};

static const struct store *store;
static struct linked *linked_files;

static bool is_bookkeeping(const struct visit *visit, const char *name)
{
	struct id id;

	return keyfile_parse_name(name, &id) ||
	       (visit->is_top && (!strcmp(name, STORE_SETTINGS) || !strcmp(name, STORE_META)));
}

/* Damage may spoil a name's spelling too. Tools begin their temporary copies with "." or "~". */
static bool may_be_ours(const char *name)
{
	return strlen(name) >= BASE64_LENGTH(CIPHER_TAG_BYTES) && !strchr(".~", name[0]);
}

static void survey_directory(const struct visit *visit)
{
	for (size_t i = 0; i < visit->count; i++) {
		const struct item *item = &visit->items[i];
		struct id id;

		if (keyfile_parse_name(item->name, &id))
			seals_offer(visit->fd, &id);
		else if (S_ISDIR(item->type) && may_be_ours(item->name))
			walk_descend(UNKNOWN_NAME, item->name);
		report_expect(!is_bookkeeping(visit, item->name));
	}
}

int entries_survey(const struct store *opened)
{
	store = opened;
	return walk(store->fd, survey_directory, NULL);
}

static bool has_our_key(int parent_fd, const char *name)
{
	int fd = lower_open(parent_fd, name, O_RDONLY | O_DIRECTORY);
	struct directory directory;
	bool found = false;

	if (fd < 0)
		return false;
	if (!directory_scan(&directory, store, fd)) {
		for (size_t i = 0; i < directory.key_count; i++)
			found |= keytable_has(&directory.keys[i]);
		directory_free(&directory);
	}
	close(fd);
	return found;
}

/* Whether an entry names a key of this store, whatever it is called. */
static bool is_ours(int dir_fd, const struct item *item)
{
	char target[PATH_MAX];
	struct id key;

	if (S_ISDIR(item->type))
		return has_our_key(dir_fd, item->name);
	if (S_ISLNK(item->type))
		return !symlink_read(target, store, dir_fd, item->name);
	return S_ISREG(item->type) && !contents_key(dir_fd, item->name, &key) && keytable_has(&key);
}

/* Returns whether the file was checked under another name. */
static bool recall(const struct stat *st)
{
	struct linked *linked;
	struct inode inode;

	/* It is hashed as bytes. */
	memset(&inode, 0, sizeof(inode));
	inode.device = st->st_dev;
	inode.number = st->st_ino;
	HASH_FIND(hh, linked_files, &inode, sizeof(inode), linked);
	if (!linked)
		return false;
	if (!linked->is_sound)
		report_note("this is another name of a file that was reported above");
	if (!--linked->names_left) {
		HASH_DEL(linked_files, linked);
		free(linked);
	}
	return true;
}

static void remember(const struct stat *st, bool is_sound)
{
	struct linked *linked = must(calloc(1, sizeof(*linked)));

	linked->inode = (struct inode){ st->st_dev, st->st_ino };
	linked->names_left = st->st_nlink - 1;
	linked->is_sound = is_sound;
	HASH_ADD(hh, linked_files, inode, sizeof(linked->inode), linked);
}

static void check_file(struct keyfiles *keyfiles, const char *stored)
{
	int fd = lower_open(keyfiles->visit->fd, stored, O_RDONLY);
	struct stat st;
	int err = fd < 0 ? fd : lower_stat(fd, "", &st, NULL);

	report_failure(err);
	if (!err && S_ISREG(st.st_mode) && !recall(&st)) {
		bool is_sound;

		/* Only the file's owner may ask for this, and the check does not depend on it. */
		fcntl(fd, F_SETFL, O_NOATIME);
		is_sound = contents_check(keyfiles, fd, &st);
		attributes_check(store, fd);
		if (st.st_nlink > 1)
			remember(&st, is_sound);
	}
	if (fd >= 0)
		close(fd);
}

static void check_link(int dir_fd, const char *stored)
{
	char target[PATH_MAX];
	int err = symlink_read(target, store, dir_fd, stored);

	if (err != -EBADMSG && err != -ENOKEY)
		report_failure(err);
	else if (report_fault("a symbolic link is damaged, or was planted here"))
		report_repair(keep_move(dir_fd, stored), "taken away");
}

static void check_named(struct keyfiles *keyfiles, mode_t type, const char *plain,
			const char *stored)
{
	report_enter(plain, stored);
	if (S_ISDIR(type))
		walk_descend(plain, stored);
	else if (S_ISREG(type))
		check_file(keyfiles, stored);
	else if (S_ISLNK(type))
		check_link(keyfiles->visit->fd, stored);
	report_leave();
}

/* The new name holds the old stored one, so that it is unique and can be looked up in a backup. */
static int give_name(struct keyfiles *keyfiles, const char *old, struct name *plain,
		     struct stored_name *stored)
{
	const int fd = keyfiles->visit->fd;
	const int length = (int)MIN(strspn(old, BASE64_ALPHABET), (size_t)16);
	struct stat st, before;
	struct id key;
	int err = keyfiles_need_key(keyfiles, &key);

	for (unsigned attempt = 1; !err; attempt++) {
		snprintf(plain->text, sizeof(plain->text), "lost+found-%.*s-%u", length, old,
			 attempt);
		err = directory_find(&keyfiles->directory, store, fd, plain->text, stored, &st,
				     NULL);
	}
	if (err != -ENOENT)
		return err;
	err = keep_bytes(old, strlen(old));
	if (err)
		return err;
	walk_begin_edit(fd, &before);
	err = or_errno(renameat(fd, old, fd, stored->text));
	walk_end_edit(fd, &before);
	return err;
}

/* Whether a new name would show anything. What has no key of ours is better kept untouched. */
static bool is_worth_naming(int dir_fd, const struct item *item)
{
	struct stat st;

	if (S_ISREG(item->type) && !lower_stat(dir_fd, item->name, &st, NULL) && !st.st_size)
		return true;
	return !(S_ISREG(item->type) || S_ISLNK(item->type)) || is_ours(dir_fd, item);
}

static void check_nameless(struct keyfiles *keyfiles, const struct item *item)
{
	const int fd = keyfiles->visit->fd;
	const bool is_worth_it = is_worth_naming(fd, item);
	struct stored_name stored;
	struct name plain;
	bool is_named = false;

	report_enter(UNKNOWN_NAME, item->name);
	if (!is_worth_it) {
		if (report_fault("neither its name nor its contents can be decrypted"))
			report_repair(keep_move(fd, item->name), "taken away");
	} else if (report_fault("its name cannot be decrypted")) {
		int err = give_name(keyfiles, item->name, &plain, &stored);

		report_repair(err, "it is now called %s", plain.text);
		is_named = !err;
	}
	report_leave();
	if (is_worth_it)
		check_named(keyfiles, item->type, is_named ? plain.text : UNKNOWN_NAME,
			    is_named ? stored.text : item->name);
}

static void note(const char *plain, const char *stored, const char *text)
{
	report_enter(plain, stored);
	report_note("%s", text);
	report_leave();
}

static bool is_conflict_copy(const struct directory *directory, const char *plain,
			     const char *stored)
{
	struct stored_name own;

	if (directory->key_count == 1)
		return name_shape(stored) == NAME_SUFFIXED;
	for (size_t i = 0; i < directory->key_count; i++)
		if (!name_encrypt(&own, &directory->keys[i], plain) && !strcmp(own.text, stored))
			return false;
	return true;
}

static int name_of(const struct keyfiles *keyfiles, const struct item *item, struct name *plain)
{
	return directory_plain_name(&keyfiles->directory, store, keyfiles->visit->fd, item->name,
				    plain);
}

static void check_entry(struct keyfiles *keyfiles, const struct item *item)
{
	struct name plain;
	int err = name_of(keyfiles, item, &plain);

	if (!err) {
		if (is_conflict_copy(&keyfiles->directory, plain.text, item->name))
			note(plain.text, item->name, "a conflict copy");
		check_named(keyfiles, item->type, plain.text, item->name);
	} else if (err == -EBADMSG || (err == -ENOENT && may_be_ours(item->name) &&
				       is_ours(keyfiles->visit->fd, item))) {
		check_nameless(keyfiles, item);
	} else if (err == -ENOENT) {
		note(NULL, item->name, "holds a stray file, which the mount does not show");
	} else {
		report_enter(UNKNOWN_NAME, item->name);
		report_failure(err);
		report_leave();
	}
}

/* Files go first, since their headers save a search. */
static void recover_keys(struct keyfiles *keyfiles, bool files)
{
	for (size_t i = 0; i < keyfiles->visit->count; i++) {
		const struct item *item = &keyfiles->visit->items[i];
		struct name plain;

		if (S_ISREG(item->type) == files && name_shape(item->name) != NAME_STRAY &&
		    name_of(keyfiles, item, &plain))
			keyfiles_recover(keyfiles, item);
	}
}

/* A mount refuses a directory with very many keyfiles, even sound ones. */
static void check_key_count(const struct keyfiles *keyfiles)
{
	struct directory scan;

	if (keyfiles->directory.key_count < 2)
		return;
	if (directory_scan(&scan, store, keyfiles->visit->fd) == -EBADMSG)
		report_fault("it has too many keyfiles; move those that it should not have away");
	directory_free(&scan);
}

static void check_directory(const struct visit *visit)
{
	struct keyfiles keyfiles;

	keyfiles_check(&keyfiles, store, visit);
	recover_keys(&keyfiles, true);
	recover_keys(&keyfiles, false);
	check_key_count(&keyfiles);
	attributes_check(store, visit->fd);
	for (size_t i = 0; i < visit->count; i++) {
		if (is_bookkeeping(visit, visit->items[i].name))
			continue;
		check_entry(&keyfiles, &visit->items[i]);
		report_advance(1, 0);
	}
	if (!keyfiles.directory.key_count)
		report_note("it has no key; if it is empty, it gets one when it is next used");
	directory_free(&keyfiles.directory);
}

int entries_check(const struct store *opened)
{
	store = opened;
	return walk(store->fd, check_directory, report_failure);
}
