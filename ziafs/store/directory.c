#include "ziafs/store/directory.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "ziafs/store/keyfile.h"
#include "ziafs/store/keytable.h"
#include "ziafs/store/lower.h"

#define CONFLICT_MARK ".conflict-"

enum {
	/* Each key costs every lookup, so a directory stuffed with keyfiles is refused. */
	KEYS_MAX = 64,
};

static int compare_ids(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct id));
}

static int note_entry(struct directory *directory, const struct store *store, int fd,
		      const char *stored)
{
	enum name_shape shape = name_shape(stored);
	struct sealed_key spare;
	struct id id;

	directory->has_names |= shape == NAME_REGULAR;
	if (shape == NAME_SUFFIXED) {
		size_t count = directory->suffixed_count++;

		directory->suffixed =
			must(reallocarray(directory->suffixed, count + 1, sizeof(char *)));
		directory->suffixed[count] = must(strdup(stored));
	} else if (keyfile_parse_name(stored, &id)) {
		if (directory->key_count == KEYS_MAX)
			return -EBADMSG;
		directory->keys =
			must(reallocarray(directory->keys, directory->key_count + 1, sizeof(id)));
		directory->keys[directory->key_count++] = id;
		if (!keytable_has(&id) && !keyfile_load(store, fd, &id, &spare))
			keytable_put_spare(&spare);
	}
	return 0;
}

int directory_scan(struct directory *directory, const struct store *store, int fd)
{
	DIR *listing = lower_list(fd);
	struct dirent *entry;
	int result;

	*directory = (struct directory){ 0 };
	if (!listing)
		return -errno;
	do {
		result = lower_next(listing, &entry);
	} while (result > 0 && !(result = note_entry(directory, store, fd, entry->d_name)));
	closedir(listing);
	if (result)
		directory_free(directory);
	else if (directory->key_count > 1)
		qsort(directory->keys, directory->key_count, sizeof(struct id), compare_ids);
	return result;
}

void directory_free(struct directory *directory)
{
	for (size_t i = 0; i < directory->suffixed_count; i++)
		free(directory->suffixed[i]);
	free(directory->suffixed);
	free(directory->keys);
	*directory = (struct directory){ 0 };
}

int directory_key(const struct directory *directory, struct id *key)
{
	for (size_t i = 0; i < directory->key_count; i++) {
		int err = keytable_need(&directory->keys[i]);

		*key = directory->keys[i];
		if (err != -EKEYREJECTED)
			return err;
	}
	return -EBADMSG;
}

struct query {
	int fd;
	struct stored_name *stored;
	struct stat *st;
	uint32_t *birth;
};

/* Looks under the first count keys. A miss leaves the name under the first that opens. */
static int find_under_keys(const struct query *query, const struct id *keys, size_t count,
			   const char *plain)
{
	struct stored_name later;
	bool any = false;

	for (size_t i = 0; i < count; i++) {
		struct stored_name *name = any ? &later : query->stored;
		int err = name_encrypt(name, &keys[i], plain);

		if (err == -EKEYREJECTED)
			continue;
		if (!err)
			err = lower_stat(query->fd, name->text, query->st, query->birth);
		if (!err && any)
			*query->stored = later;
		if (err != -ENOENT)
			return err;
		any = true;
	}
	return any ? -ENOENT : -EBADMSG;
}

static void mark_conflict(struct name *name, const struct id *key)
{
	char suffix[sizeof(CONFLICT_MARK) + 8] = CONFLICT_MARK;

	sodium_bin2hex(suffix + strlen(CONFLICT_MARK), 9, key->bytes, 4);
	name_append(name, suffix);
}

int directory_plain_name(const struct directory *directory, const struct store *store, int fd,
			 const char *stored, struct name *plain)
{
	enum name_shape shape = name_shape(stored);
	struct stored_name twin;
	struct stat st;
	const struct query query = { fd, &twin, &st, NULL };

	if (shape == NAME_STRAY)
		return -ENOENT;
	for (size_t i = 0; i < directory->key_count; i++) {
		int err = name_decrypt(plain, store, &directory->keys[i], stored);

		if (err == -EBADMSG || err == -EKEYREJECTED)
			continue;
		if (err)
			return err;
		/* Is the name taken by an entry that a lookup would find first? */
		err = find_under_keys(&query, directory->keys,
				      shape == NAME_REGULAR ? i : directory->key_count,
				      plain->text);
		if (!err)
			mark_conflict(plain, &directory->keys[i]);
		return err == -ENOKEY ? err : 0;
	}
	return shape == NAME_REGULAR ? -EBADMSG : -ENOENT;
}

/* A marked name goes on working once its rival is gone, or rm -r would stumble over it. */
static bool was_shown_as(const struct directory *directory, const struct store *store,
			 const char *stored, const char *plain)
{
	struct name name;

	for (size_t i = 1; i < directory->key_count; i++) {
		if (!name_decrypt(&name, store, &directory->keys[i], stored)) {
			mark_conflict(&name, &directory->keys[i]);
			return !strcmp(name.text, plain);
		}
	}
	return false;
}

static int try_entry(const struct query *query, const struct directory *directory,
		     const struct store *store, const char *stored, const char *plain)
{
	struct name name;
	int err = directory_plain_name(directory, store, query->fd, stored, &name);

	if (err == -EBADMSG || (!err && strcmp(name.text, plain) != 0 &&
				!was_shown_as(directory, store, stored, plain)))
		return -ENOENT;
	if (!err)
		err = lower_stat(query->fd, stored, query->st, query->birth);
	if (!err) {
		*query->stored = (struct stored_name){ .long_size = 0 };
		snprintf(query->stored->text, sizeof(query->stored->text), "%s", stored);
	}
	return err;
}

/* Looks among the entries that are shown under another name than their own. */
static int find_conflict(const struct query *query, const struct directory *directory,
			 const struct store *store, const char *plain)
{
	struct dirent *entry;
	DIR *listing;
	int err = -ENOENT;

	for (size_t i = 0; err == -ENOENT && i < directory->suffixed_count; i++)
		err = try_entry(query, directory, store, directory->suffixed[i], plain);
	if (err != -ENOENT || directory->key_count < 2 || !strstr(plain, CONFLICT_MARK))
		return err;
	listing = lower_list(query->fd);
	if (!listing)
		return -errno;
	while (err == -ENOENT && lower_next(listing, &entry) > 0)
		err = try_entry(query, directory, store, entry->d_name, plain);
	closedir(listing);
	return err;
}

int directory_find(const struct directory *directory, const struct store *store, int fd,
		   const char *plain, struct stored_name *stored, struct stat *st, uint32_t *birth)
{
	const struct query query = { fd, stored, st, birth };
	int err;

	if (!directory->key_count && !directory->has_names) {
		*stored = (struct stored_name){ .long_size = 0 };
		return strlen(plain) > NAME_MAX ? -ENAMETOOLONG : -ENOENT;
	}
	err = find_under_keys(&query, directory->keys, directory->key_count, plain);
	return err == -ENOENT ? find_conflict(&query, directory, store, plain) : err;
}

int directory_make(int parent_fd, const char *stored, mode_t mode, const struct sealed_key *key)
{
	struct stat st;
	int fd, err;

	if (mkdirat(parent_fd, stored, mode | S_IRWXU))
		return -errno;
	fd = lower_open(parent_fd, stored, O_PATH | O_DIRECTORY);
	err = fd < 0 ? fd : keyfile_create(fd, key);
	if (err) {
		if (fd >= 0)
			close(fd);
		unlinkat(parent_fd, stored, AT_REMOVEDIR);
		return err;
	}
	if ((mode & S_IRWXU) != S_IRWXU && !fstat(fd, &st))
		chmod(lower_fd_path(fd).text, st.st_mode & ~(S_IRWXU & ~mode));
	return fd;
}

struct removal {
	const struct store *store;
	int parent_fd;
	const char *stored;
	const struct replacement *replacement;
	struct directory directory;
};

/* Returns the number of entries that are neither shown nor keyfiles, or -ENOTEMPTY. */
static int count_strays(const struct removal *removal, int fd)
{
	DIR *listing = lower_list(fd);
	struct dirent *entry;
	int strays = 0, result;

	if (!listing)
		return -errno;
	while ((result = lower_next(listing, &entry)) > 0) {
		struct name name;
		struct id id;

		if (keyfile_parse_name(entry->d_name, &id))
			continue;
		result = directory_plain_name(&removal->directory, removal->store, fd,
					      entry->d_name, &name);
		if (result != -ENOENT && result != -EBADMSG) {
			result = result ? result : -ENOTEMPTY;
			break;
		}
		strays++;
	}
	closedir(listing);
	return result ? result : strays;
}

static int replace(const struct removal *removal)
{
	return or_errno(renameat(removal->replacement->dir_fd, removal->replacement->stored,
				 removal->parent_fd, removal->stored));
}

static int set_aside(int fd, void *arg)
{
	const struct removal *removal = arg;
	int folder_fd = store_open_meta(removal->store->fd, "removed", true), err;
	char name[2 * sizeof(struct id) + 1];
	struct id id;

	if (folder_fd < 0)
		return folder_fd;
	randombytes_buf(&id, sizeof(id));
	sodium_bin2hex(name, sizeof(name), id.bytes, sizeof(id));
	err = or_errno(renameat(removal->parent_fd, removal->stored, folder_fd, name));
	close(folder_fd);
	if (err)
		return err;
	log_info("a removed directory held unknown files; they are in " STORE_META "/removed/%s",
		 name);
	return removal->replacement ? replace(removal) : 0;
}

static int delete (int fd, void *arg)
{
	const struct removal *removal = arg;
	const struct id *keys = removal->directory.keys;
	struct sealed_key sealed[KEYS_MAX];
	size_t gone;
	int err = 0;

	for (gone = 0; gone < removal->directory.key_count; gone++) {
		if (keyfile_load(removal->store, fd, &keys[gone], &sealed[gone]))
			sealed[gone] = (struct sealed_key){ .id = keys[gone] };
		err = or_errno(unlinkat(fd, keyfile_name(&keys[gone]).text, 0));
		if (err)
			break;
	}
	if (!err)
		err = removal->replacement ? replace(removal)
					   : or_errno(unlinkat(removal->parent_fd, removal->stored,
							       AT_REMOVEDIR));
	while (err && gone--)
		if (keyfile_create(fd, &sealed[gone]))
			log_error("cannot put a keyfile back; 'zia fsck --repair' will");
	return err;
}

int directory_remove(const struct store *store, int parent_fd, const char *stored,
		     const struct replacement *replacement)
{
	struct removal removal = { store, parent_fd, stored, replacement, { 0 } };
	int fd = lower_open(parent_fd, stored, O_PATH | O_DIRECTORY), result;
	struct id key;

	if (fd < 0)
		return fd;
	result = directory_scan(&removal.directory, store, fd);
	/* Names that no key opens are someone's files, not strays. */
	if (!result && removal.directory.has_names)
		result = directory_key(&removal.directory, &key);
	if (!result)
		result = count_strays(&removal, fd);
	if (result >= 0)
		result = lower_as_owner(fd, result ? set_aside : delete, &removal);
	directory_free(&removal.directory);
	close(fd);
	return result;
}
