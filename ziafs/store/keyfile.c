#include "ziafs/store/keyfile.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

struct batch_name {
	char text[2 * BATCH_ID_BYTES + 1];
};

static struct batch_name batch_name(const struct id *member)
{
	struct batch_name name;

	sodium_bin2hex(name.text, sizeof(name.text), member->bytes, BATCH_ID_BYTES);
	return name;
}

static bool has_store_audience(const struct store *store, const struct sealed_key *sealed)
{
	return id_equal(&sealed->audience, &store->settings.store_key.audience);
}

void batch_name_keys(struct batch *batch, size_t count)
{
	struct id id;

	randombytes_buf(&id, sizeof(id));
	batch->count = count;
	for (size_t i = 0; i < count; i++) {
		id.bytes[BATCH_ID_BYTES] = (uint8_t)i;
		batch->sealed[i] = (struct sealed_key){ .id = id };
	}
}

int batch_save(const struct store *store, const struct batch *batch)
{
	return store_save_meta(store, "keys", batch_name(&batch->sealed[0].id).text, batch->sealed,
			       batch->count * sizeof(batch->sealed[0]));
}

int batch_load(const struct store *store, const struct id *member, struct batch *batch)
{
	ssize_t size = store_load_meta(store, "keys", batch_name(member).text, batch->sealed,
				       sizeof(batch->sealed));

	batch->count = 0;
	if (size < 0)
		return (int)size;
	for (size_t i = 0; i < (size_t)size / sizeof(batch->sealed[0]); i++)
		if (!memcmp(&batch->sealed[i].id, member, BATCH_ID_BYTES) &&
		    has_store_audience(store, &batch->sealed[i]))
			memmove(&batch->sealed[batch->count++], &batch->sealed[i],
				sizeof(batch->sealed[0]));
	return 0;
}

bool batch_parse_name(const char *name, struct id *first)
{
	*first = (struct id){ 0 };
	return !sodium_hex2bin(first->bytes, BATCH_ID_BYTES, name, strlen(name), NULL, NULL,
			       NULL) &&
	       !strcmp(name, batch_name(first).text);
}

struct keyfile_name keyfile_name(const struct id *id)
{
	struct keyfile_name name = { KEYFILE_PREFIX };

	sodium_bin2hex(name.text + strlen(KEYFILE_PREFIX), 2 * ID_BYTES + 1, id->bytes, ID_BYTES);
	return name;
}

bool keyfile_parse_name(const char *name, struct id *id)
{
	const size_t prefix = strlen(KEYFILE_PREFIX);

	*id = (struct id){ 0 };
	return !strncmp(name, KEYFILE_PREFIX, prefix) &&
	       !sodium_hex2bin(id->bytes, ID_BYTES, name + prefix, strlen(name + prefix), NULL,
			       NULL, NULL) &&
	       !strcmp(name, keyfile_name(id).text);
}

int keyfile_create(int dir_fd, const struct sealed_key *sealed)
{
	struct keyfile_name name = keyfile_name(&sealed->id);
	int fd = openat(dir_fd, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400), err;

	if (fd < 0)
		return -errno;
	err = file_pwrite(fd, sealed, sizeof(*sealed), 0);
	close(fd);
	if (err)
		unlinkat(dir_fd, name.text, 0);
	return err;
}

int keyfile_load(const struct store *store, int dir_fd, const struct id *id,
		 struct sealed_key *sealed)
{
	ssize_t size = file_load(dir_fd, keyfile_name(id).text, sealed, sizeof(*sealed));

	if (size < 0)
		return (int)size;
	if (size != sizeof(*sealed) || !id_equal(&sealed->id, id) ||
	    !has_store_audience(store, sealed))
		return -EBADMSG;
	return 0;
}

struct keyfile_name batch_file_name(const struct id *member)
{
	struct keyfile_name name;

	memcpy(name.text, batch_name(member).text, sizeof(struct batch_name));
	return name;
}
