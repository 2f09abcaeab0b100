/* Each input as the settings, a keyfile, a batch, a list of epochs, and the name of a key. */
#include <endian.h>
#include <limits.h>
#include <sys/param.h>

#include "tests/fuzz/scratch_store.h"
#include "ziafs/store/keyfile.h"

static void try_settings(const void *data, size_t size)
{
	struct store opened;

	put_file(STORE_SETTINGS, data, size);
	if (store_open(&opened, store_path))
		return;
	FUZZ_CHECK(!store_verify(&opened) ==
		   !memcmp(&opened.settings, &store.settings, sizeof(store.settings)));
	close(opened.fd);
}

static void try_changed_settings(const uint8_t *data, size_t size)
{
	struct settings changed = store.settings;

	for (size_t i = 0; i < MIN(size, sizeof(changed)); i++)
		((uint8_t *)&changed)[i] ^= data[i];
	try_settings(&changed, sizeof(changed));
}

static void try_seals(const uint8_t *data, size_t size)
{
	static struct batch batch;
	char path[PATH_MAX];

	put_file(keyfile_name(&known_key).text, data, size);
	if (!keyfile_load(&store, store.fd, &known_key, &batch.sealed[0]))
		FUZZ_CHECK(size == sizeof(struct sealed_key) &&
			   id_equal(&batch.sealed[0].id, &known_key) &&
			   id_equal(&batch.sealed[0].audience, &store.settings.store_key.audience));
	snprintf(path, sizeof(path), STORE_META "/keys/%s", batch_file_name(&known_key).text);
	put_file(path, data, size);
	if (batch_load(&store, &known_key, &batch))
		return;
	FUZZ_CHECK(batch.count <= size / sizeof(struct sealed_key));
	for (size_t i = 0; i < batch.count; i++)
		FUZZ_CHECK(!memcmp(&batch.sealed[i].id, &known_key, BATCH_ID_BYTES) &&
			   id_equal(&batch.sealed[i].audience, &store.settings.store_key.audience));
}

static void try_epochs(const uint8_t *data, size_t size)
{
	uint64_t first[2] = { 0 };
	bool any;

	put_file(STORE_META "/writers/other", data, size);
	any = epoch_any_unclean();
	memcpy(first, data, MIN(size, sizeof(first)));
	if (first[0] && !first[1] && size <= 4096)
		FUZZ_CHECK(any && epoch_is_unclean(le64toh(first[0])));
	FUZZ_CHECK(!epoch_is_unclean(0));
}

/* A key has one spelling. */
static void try_names(const uint8_t *data, size_t size)
{
	char name[NAME_MAX + 1] = KEYFILE_PREFIX, *text = name + strlen(KEYFILE_PREFIX);
	struct id id;

	memcpy(text, data, MIN(size, NAME_MAX - strlen(KEYFILE_PREFIX)));
	if (keyfile_parse_name(name, &id))
		FUZZ_CHECK(!strcmp(name, keyfile_name(&id).text));
	if (batch_parse_name(text, &id))
		FUZZ_CHECK(!strcmp(text, batch_file_name(&id).text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	try_settings(data, size);
	try_changed_settings(data, size);
	try_seals(data, size);
	try_epochs(data, size);
	try_names(data, size);
	return 0;
}
