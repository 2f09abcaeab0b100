#include "fsck/translate.h"

#include <fcntl.h>
#include <unistd.h>
#include <utstring.h>

#include "base/log.h"
#include "fsck/contents.h"
#include "ziafs/keys/direct.h"
#include "ziafs/store/base64.h"
#include "ziafs/store/keytable.h"
#include "ziafs/store/lower.h"
#include "ziafs/store/symlink.h"

struct journey {
	const struct store *store;
	bool to_plain;
	int fd;
	struct directory directory;
	UT_string result;
	/* The last step: its names, and its type if it exists. */
	struct name plain;
	struct stored_name stored;
	mode_t type;
	int token_error;
};

static int fetch_key(const struct store *store, int dir_fd, const struct id *id)
{
	static struct batch batch;
	int err = 0;

	if (!keytable_has(id) && !batch_load(store, id, &batch))
		err = direct_fetch(store, &batch, false);
	batch.count = 1;
	if (!err && !keytable_has(id) && !keyfile_load(store, dir_fd, id, &batch.sealed[0]))
		err = direct_fetch(store, &batch, false);
	return err;
}

/* Reads the keys of journey->fd, and leaves out those that do not open. */
static int load_keys(struct journey *journey)
{
	struct directory *directory = &journey->directory;
	size_t usable = 0;
	int err;

	directory_free(directory);
	err = directory_scan(directory, journey->store, journey->fd);
	for (size_t i = 0; !err && i < directory->key_count; i++) {
		err = fetch_key(journey->store, journey->fd, &directory->keys[i]);
		journey->token_error = err;
		if (keytable_has(&directory->keys[i]))
			directory->keys[usable++] = directory->keys[i];
	}
	directory->key_count = usable;
	return err ? err : usable ? 0 : -EBADMSG;
}

static int go_into_last(struct journey *journey)
{
	int fd = lower_open(journey->fd, journey->stored.text, O_PATH | O_DIRECTORY);

	if (fd < 0)
		return fd;
	close(journey->fd);
	journey->fd = fd;
	return 0;
}

static int take_step(struct journey *journey, const char *name)
{
	const struct directory *directory = &journey->directory;
	struct name *plain = &journey->plain;
	struct stat st;
	int err = strlen(name) > NAME_MAX ? -ENAMETOOLONG : load_keys(journey);

	if (err)
		return err;
	if (journey->to_plain) {
		if (directory_plain_name(directory, journey->store, journey->fd, name, plain))
			return -EBADMSG;
		snprintf(journey->stored.text, sizeof(journey->stored.text), "%s", name);
		err = lower_stat(journey->fd, name, &st, NULL);
	} else {
		snprintf(plain->text, sizeof(plain->text), "%s", name);
		err = directory_find(directory, journey->store, journey->fd, name, &journey->stored,
				     &st, NULL);
	}
	if (err && err != -ENOENT)
		return err;
	journey->type = err ? 0 : st.st_mode & S_IFMT;
	utstring_printf(&journey->result, "%s%s", utstring_len(&journey->result) ? "/" : "",
			journey->to_plain ? plain->text : journey->stored.text);
	return 0;
}

static int travel(struct journey *journey, const char *path)
{
	char *copy = must(strdup(path)), *rest = copy, *name;
	int err = 0;

	while (!err && (name = strsep(&rest, "/"))) {
		if (!*name || !strcmp(name, "."))
			continue;
		if (!strcmp(name, ".."))
			err = -EINVAL;
		else if (*journey->stored.text)
			err = go_into_last(journey);
		if (!err)
			err = take_step(journey, name);
	}
	free(copy);
	return err;
}

static void tell_need(const char *folder, const char *name)
{
	log_info("it needs " STORE_META "/%s/%s", folder, name);
}

/* A conflict copy of a long name shares its file, which is named by the characters before. */
static void tell_long_name(const struct journey *journey)
{
	char tag[BASE64_LENGTH(CIPHER_TAG_BYTES) + 1] = "";
	uint8_t none;

	memcpy(tag, journey->stored.text, sizeof(tag) - 1);
	if (journey->stored.long_size ||
	    store_load_meta(journey->store, "long", tag, &none, 0) == -EFBIG)
		tell_need("long", tag);
}

/* A deleted entry could have been under any key of its directory. */
static void tell_absence(const struct journey *journey)
{
	struct stored_name other;

	log_info("it is not in this store now");
	for (size_t i = 1; !journey->to_plain && i < journey->directory.key_count; i++)
		if (!name_encrypt(&other, &journey->directory.keys[i], journey->plain.text))
			log_info("its last name may instead be %s", other.text);
}

static void tell_needs(const struct journey *journey)
{
	const struct directory *directory = &journey->directory;
	const char *stored = journey->stored.text;
	struct name long_name = { "" };
	bool has_key = false;
	struct id key;

	if (!journey->type)
		tell_absence(journey);
	tell_long_name(journey);
	for (size_t i = 0; i < directory->key_count; i++)
		tell_need("keys", batch_file_name(&directory->keys[i]).text);
	if (S_ISREG(journey->type))
		has_key = !contents_key(journey->fd, stored, &key);
	else if (S_ISLNK(journey->type))
		has_key = !symlink_needs(&key, long_name.text, journey->store, journey->fd, stored);
	if (*long_name.text)
		tell_need("long", long_name.text);
	for (size_t i = 0; has_key && i < directory->key_count; i++)
		has_key = memcmp(&key, &directory->keys[i], BATCH_ID_BYTES) != 0;
	if (has_key)
		tell_need("keys", batch_file_name(&key).text);
}

static int explain(const struct journey *journey, const char *path, int err)
{
	if (journey->token_error)
		return direct_explain(journey->token_error);
	if (err == -ENOENT) {
		log_error("a directory above '%s' is not in this store: %s", path,
			  utstring_body(&journey->result));
		log_hint("restore that directory whole, or name the backup as the STORE");
	} else if (err == -EBADMSG) {
		log_error("a name in '%s' has no key, or is not one of this store's", path);
		log_hint("check the path; then try the backup as the STORE, or 'zia fsck'");
	} else {
		log_error("cannot follow '%s': %s", path, strerror(-err));
		log_hint("give the path from the top of the store, without '..' or symbolic links");
	}
	return EXIT_FAILURE;
}

int translate_path(const struct store *store, const char *path, bool to_plain)
{
	struct journey journey = { .store = store, .to_plain = to_plain };
	int err, code = EXIT_SUCCESS;

	utstring_init(&journey.result);
	journey.fd = lower_open(store->fd, ".", O_PATH);
	err = journey.fd < 0 ? journey.fd : travel(&journey, path);
	if (err) {
		code = explain(&journey, path, err);
	} else {
		log_print("%s", *journey.stored.text ? utstring_body(&journey.result) : ".");
		if (*journey.stored.text)
			tell_needs(&journey);
	}
	if (journey.fd >= 0)
		close(journey.fd);
	directory_free(&journey.directory);
	utstring_done(&journey.result);
	return code;
}
