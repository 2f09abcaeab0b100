#include "ziafs/store/keytable.h"

#include <pthread.h>
#include <sodium.h>
#include <string.h>
#include <uthash.h>

#include "base/secret.h"

enum {
	PREKEY_BYTES = 16 << 10,
	REFUSAL_MS = 2000,
};

struct entry {
	struct id id;
	struct key shielded;
	bool present;
	uint64_t refused_until_ms;
	struct sealed_key *spare;
	UT_hash_handle hh;
};

struct shield {
	uint8_t prekey[PREKEY_BYTES];
	struct key hash;
	bool has_prekey, has_hash;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries;
static size_t present_count;
static struct shield *shield;
static void (*report_missing)(const struct id *id);

void keytable_on_missing(void (*on_missing)(const struct id *id))
{
	report_missing = on_missing;
}

int keytable_init(void)
{
	shield = secret_alloc(sizeof(*shield));
	return shield ? 0 : -ENOMEM;
}

static struct entry *find(const struct id *id)
{
	struct entry *entry;

	HASH_FIND(hh, entries, id, sizeof(*id), entry);
	return entry;
}

static struct entry *find_or_add(const struct id *id)
{
	struct entry *entry = find(id);

	if (!entry) {
		entry = must(calloc(1, sizeof(*entry)));
		entry->id = *id;
		HASH_ADD(hh, entries, id, sizeof(*id), entry);
	}
	return entry;
}

/* Shields a key or unshields it. */
static void apply_shield(struct key *out, const struct key *in, const struct id *id)
{
	uint8_t nonce[crypto_stream_xchacha20_NONCEBYTES] = { 0 };

	if (!shield->has_prekey)
		randombytes_buf(shield->prekey, PREKEY_BYTES);
	if (!shield->has_hash)
		crypto_generichash(shield->hash.bytes, KEY_BYTES, shield->prekey, PREKEY_BYTES,
				   NULL, 0);
	shield->has_prekey = shield->has_hash = true;
	memcpy(nonce, id, sizeof(*id));
	crypto_stream_xchacha20_xor(out->bytes, in->bytes, KEY_BYTES, nonce, shield->hash.bytes);
}

void keytable_put(const struct sealed_key *sealed, const struct key *keys, const bool *usable,
		  size_t count)
{
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < count; i++) {
		struct entry *entry;

		if (usable && !usable[i])
			continue;
		entry = find_or_add(&sealed[i].id);
		if (entry->present)
			continue;
		apply_shield(&entry->shielded, &keys[i], &entry->id);
		entry->present = true;
		present_count++;
	}
	pthread_mutex_unlock(&lock);
	keytable_rest();
}

void keytable_refuse(const struct id *id)
{
	pthread_mutex_lock(&lock);
	find_or_add(id)->refused_until_ms = clock_ms() + REFUSAL_MS;
	pthread_mutex_unlock(&lock);
}

void keytable_put_spare(const struct sealed_key *sealed)
{
	struct entry *entry;

	pthread_mutex_lock(&lock);
	entry = find_or_add(&sealed->id);
	if (!entry->spare)
		entry->spare = must(calloc(1, sizeof(*sealed)));
	if (memcmp(entry->spare, sealed, sizeof(*sealed)) != 0) {
		*entry->spare = *sealed;
		entry->refused_until_ms = 0;
	}
	pthread_mutex_unlock(&lock);
}

bool keytable_get_spare(const struct id *id, struct sealed_key *sealed)
{
	const struct entry *entry;
	bool found;

	pthread_mutex_lock(&lock);
	entry = find(id);
	found = entry && entry->spare;
	if (found)
		*sealed = *entry->spare;
	pthread_mutex_unlock(&lock);
	return found;
}

bool keytable_has(const struct id *id)
{
	const struct entry *entry;
	bool present;

	pthread_mutex_lock(&lock);
	entry = find(id);
	present = entry && entry->present;
	pthread_mutex_unlock(&lock);
	return present;
}

size_t keytable_count(void)
{
	size_t count;

	pthread_mutex_lock(&lock);
	count = present_count;
	pthread_mutex_unlock(&lock);
	return count;
}

/* With a NULL key, only checks that it is here. */
static int get(struct key *key, const struct id *id)
{
	const struct entry *entry;
	int err = 0;

	pthread_mutex_lock(&lock);
	entry = find(id);
	if (!entry || !entry->present)
		err = entry && clock_ms() < entry->refused_until_ms ? -EKEYREJECTED : -ENOKEY;
	else if (key)
		apply_shield(key, &entry->shielded, id);
	pthread_mutex_unlock(&lock);
	if (err == -ENOKEY && report_missing)
		report_missing(id);
	return err;
}

int keytable_need(const struct id *id)
{
	return get(NULL, id);
}

int keytable_derive(void *out, size_t size, const struct id *id, const char *label,
		    const void *context, size_t context_size)
{
	crypto_generichash_state state;
	struct key key;
	int err = get(&key, id);

	if (err)
		return err;
	crypto_generichash_init(&state, key.bytes, KEY_BYTES, size);
	crypto_generichash_update(&state, (const uint8_t *)label, strlen(label) + 1);
	crypto_generichash_update(&state, context, context_size);
	crypto_generichash_final(&state, out, size);
	sodium_memzero(&state, sizeof(state));
	sodium_memzero(&key, sizeof(key));
	return 0;
}

void keytable_rest(void)
{
	pthread_mutex_lock(&lock);
	sodium_memzero(&shield->hash, sizeof(shield->hash));
	shield->has_hash = false;
	pthread_mutex_unlock(&lock);
}

void keytable_wipe(void)
{
	struct entry *entry, *later;

	pthread_mutex_lock(&lock);
	sodium_memzero(shield, sizeof(*shield));
	entry = entries;
	HASH_CLEAR(hh, entries);
	for (; entry; entry = later) {
		later = entry->hh.next;
		if (entry->spare)
			find_or_add(&entry->id)->spare = entry->spare;
		sodium_memzero(entry, sizeof(*entry));
		free(entry);
	}
	present_count = 0;
	pthread_mutex_unlock(&lock);
}
