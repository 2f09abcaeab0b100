#include "fsck/seals.h"

#include <unistd.h>
#include <uthash.h>

#include "fsck/keep.h"
#include "fsck/report.h"
#include "fsck/walk.h"
#include "ziafs/keys/direct.h"
#include "ziafs/store/keytable.h"

/* What is known of each key of a batch. */
enum {
	OPENED = 1,
	OFFERED = 2, /* its seal waits to be shown to the token */
	HAS_KEYFILE = 4,
};

struct record {
	struct id first;
	uint8_t flags[BATCH_KEYS];
	bool has_file, is_damaged;
	size_t opened_from_file;
	/* The seals by index. Those of a sound batch stay on disk. */
	struct sealed_key *seals;
	UT_hash_handle hh;
};

static struct {
	const struct store *store;
	struct record *records, *last_found;
	int offer_error;
} self;

static unsigned index_of(const struct id *id)
{
	return id->bytes[BATCH_ID_BYTES];
}

static struct id member(const struct id *any, unsigned index)
{
	struct id id = *any;

	id.bytes[BATCH_ID_BYTES] = (uint8_t)index;
	return id;
}

static struct record *find(const struct id *id)
{
	struct record *record;

	HASH_FIND(hh, self.records, id, BATCH_ID_BYTES, record);
	return record;
}

static struct record *find_or_add(const struct id *id)
{
	struct record *record = find(id);

	if (!record) {
		record = must(calloc(1, sizeof(*record)));
		record->first = member(id, 0);
		HASH_ADD(hh, self.records, first, BATCH_ID_BYTES, record);
	}
	return record;
}

/* Stands for a key that a rebuilt batch lacks. */
static struct sealed_key blank(const struct record *record, unsigned index)
{
	return (struct sealed_key){ .id = member(&record->first, index) };
}

static size_t count_opened(const struct record *record)
{
	size_t count = 0;

	for (size_t i = 0; i < BATCH_KEYS; i++)
		count += record->flags[i] & OPENED;
	return count;
}

/* One round trip to the token. The store key is in the table already, so that proves nothing. */
static int open_offered(struct record *record)
{
	const struct sealed_key *store_key = &self.store->settings.store_key;
	static struct batch batch;
	int err;

	batch.count = 0;
	for (size_t i = 0; i < BATCH_KEYS; i++)
		if (record->flags[i] & OFFERED)
			batch.sealed[batch.count++] = record->seals[i];
	err = batch.count ? direct_fetch(self.store, &batch, false) : 0;
	for (size_t i = 0; !err && i < batch.count; i++) {
		const struct sealed_key *sealed = &batch.sealed[i];
		uint8_t *flags = &record->flags[index_of(&sealed->id)];

		*flags &= ~OFFERED;
		if (id_equal(&sealed->id, &store_key->id)
			    ? !memcmp(sealed, store_key, sizeof(*sealed))
			    : keytable_has(&sealed->id))
			*flags |= OPENED;
	}
	return err;
}

/* Reads the file as it is. Unlike a mount, a check wants each seal at its index. */
static ssize_t read_batch(const struct record *record, struct sealed_key seals[BATCH_KEYS])
{
	memset(seals, 0, BATCH_KEYS * sizeof(*seals));
	return store_load_meta(self.store, "keys", batch_file_name(&record->first).text, seals,
			       BATCH_KEYS * sizeof(*seals));
}

static int load_batch(struct record *record)
{
	const struct id *audience = &self.store->settings.store_key.audience;
	size_t blanks = 0;
	ssize_t size;
	int err;

	record->has_file = true;
	record->seals = must(calloc(BATCH_KEYS, sizeof(struct sealed_key)));
	size = read_batch(record, record->seals);
	for (unsigned i = 0; i < BATCH_KEYS; i++) {
		const struct sealed_key *sealed = &record->seals[i], none = blank(record, i);

		if (!memcmp(sealed, &none, sizeof(none)))
			blanks++;
		else if (id_equal(&sealed->id, &none.id) && id_equal(&sealed->audience, audience))
			record->flags[i] |= OFFERED;
	}
	err = open_offered(record);
	record->opened_from_file = count_opened(record);
	record->is_damaged = size <= 0 || (size_t)size != (record->opened_from_file + blanks) *
								  sizeof(struct sealed_key);
	if (!record->is_damaged) {
		free(record->seals);
		record->seals = NULL;
	}
	return err;
}

static void offer(struct record *record, const struct sealed_key *sealed)
{
	unsigned index = index_of(&sealed->id);

	if (!record->seals) {
		record->seals = must(calloc(BATCH_KEYS, sizeof(struct sealed_key)));
		record->is_damaged |= read_batch(record, record->seals) < 0 && record->has_file;
	}
	/* Two keyfiles disagree, and only the token can tell which is right. */
	if ((record->flags[index] & OFFERED) && !self.offer_error &&
	    memcmp(&record->seals[index], sealed, sizeof(*sealed)) != 0)
		self.offer_error = open_offered(record);
	if (record->flags[index] & OPENED)
		return;
	record->seals[index] = *sealed;
	record->flags[index] |= OFFERED;
}

int seals_load(const struct store *store)
{
	const struct sealed_key *store_key = &store->settings.store_key;
	struct visit folder = { .fd = store_open_meta(store->fd, "keys", false) };
	struct record *record;
	int err = 0;

	self.store = store;
	if (folder.fd >= 0) {
		err = walk_list(&folder);
		close(folder.fd);
	}
	for (size_t i = 0; !err && i < folder.count; i++) {
		struct id first;

		if (S_ISREG(folder.items[i].type) && batch_parse_name(folder.items[i].name, &first))
			err = load_batch(find_or_add(&first));
		report_advance(0, 0);
	}
	walk_free(&folder);
	record = find_or_add(&store_key->id);
	if (index_of(&store_key->id) < BATCH_KEYS &&
	    !(record->flags[index_of(&store_key->id)] & OPENED))
		offer(record, store_key);
	return err;
}

void seals_offer(int dir_fd, const struct id *id)
{
	struct record *record = find(id);
	struct sealed_key sealed;

	if (index_of(id) >= BATCH_KEYS)
		return;
	if (!keytable_has(id) && !keyfile_load(self.store, dir_fd, id, &sealed)) {
		record = find_or_add(id);
		offer(record, &sealed);
	}
	if (record)
		record->flags[index_of(id)] |= HAS_KEYFILE;
}

int seals_settle(void)
{
	int err = self.offer_error;

	for (struct record *record = self.records; record && !err; record = record->hh.next)
		err = open_offered(record);
	return err;
}

bool seals_any(void)
{
	size_t count = 0;

	for (const struct record *record = self.records; record; record = record->hh.next)
		count += count_opened(record);
	return count > 1;
}

static int rebuild(const struct record *record)
{
	const struct keyfile_name name = batch_file_name(&record->first);
	int fd = store_open_meta(self.store->fd, "keys", true), err;
	static struct batch batch;

	if (fd < 0)
		return fd;
	batch.count = 0;
	for (unsigned i = 0; i < BATCH_KEYS; i++) {
		batch.sealed[i] = record->flags[i] & OPENED ? record->seals[i] : blank(record, i);
		if (record->flags[i] & OPENED)
			batch.count = i + 1;
	}
	err = batch.count ? keep_before_replacing(fd, name.text) : keep_move(fd, name.text);
	close(fd);
	return err || !batch.count ? err : batch_save(self.store, &batch);
}

void seals_check_batches(void)
{
	report_enter(NULL, STORE_META "/keys");
	for (const struct record *record = self.records; record; record = record->hh.next) {
		size_t opened = count_opened(record);

		if (!record->is_damaged && opened == record->opened_from_file)
			continue;
		report_enter(NULL, batch_file_name(&record->first).text);
		if (report_fault("a batch of keys is %s", record->has_file ? "damaged" : "lost"))
			report_repair(rebuild(record), "rebuilt with the %zu keys that open",
				      opened);
		report_leave();
	}
	report_leave();
}

int seals_get(const struct id *id, struct sealed_key *sealed)
{
	static struct sealed_key seals[BATCH_KEYS];
	const struct record *record = find(id);
	ssize_t size;

	if (!record || index_of(id) >= BATCH_KEYS || !(record->flags[index_of(id)] & OPENED))
		return -ENOKEY;
	size = record->seals ? 0 : read_batch(record, seals);
	if (size < 0)
		return (int)size;
	*sealed = (record->seals ? record->seals : seals)[index_of(id)];
	return 0;
}

bool seals_has_keyfile(const struct id *id)
{
	const struct record *record = find(id);

	return record && index_of(id) < BATCH_KEYS && (record->flags[index_of(id)] & HAS_KEYFILE);
}

bool seals_search(struct id *found, bool with_keyfile,
		  bool (*fits)(const struct id *, const void *), const void *arg)
{
	const uint8_t wanted = OPENED | (with_keyfile ? HAS_KEYFILE : 0);
	/* Directories that are near each other were mostly made together. */
	struct record *start = self.last_found ? self.last_found : self.records, *record = start;

	do {
		for (unsigned i = 0; i < BATCH_KEYS; i++) {
			*found = member(&record->first, i);
			if (record->flags[i] == wanted && fits(found, arg)) {
				self.last_found = record;
				return true;
			}
		}
		report_advance(0, 0);
		record = record->hh.next ? record->hh.next : self.records;
	} while (record != start);
	return false;
}

int seals_make(struct sealed_key *sealed)
{
	static struct batch batch;
	int err;

	batch_name_keys(&batch, 1);
	err = direct_fetch(self.store, &batch, true);
	*sealed = batch.sealed[0];
	return err ? err : batch_save(self.store, &batch);
}
