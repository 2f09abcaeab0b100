#include "ziafs/keys/keyring.h"

#include <string.h>
#include <uthash.h>
#include <utlist.h>

#include "base/log.h"
#include "base/thread.h"
#include "ziafs/keys/line.h"
#include "ziafs/store/keytable.h"

/* A key that was asked for, at some time. Its batch is fetched again after each return. */
struct wish {
	struct id id;
	bool queued, granted;
	struct wish *prev, *next;
	UT_hash_handle hh;
};

static struct line line;
static const struct store *store;
static void (*announce)(void);

/* Under a lock of their own, since wishes come from threads that are using keys. */
static pthread_mutex_t wish_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wished = PTHREAD_COND_INITIALIZER;
static struct wish *wishes, *queue;

static void wish_for(const struct id *id)
{
	struct wish *wish;

	pthread_mutex_lock(&wish_lock);
	HASH_FIND(hh, wishes, id, sizeof(*id), wish);
	if (!wish) {
		wish = must(calloc(1, sizeof(*wish)));
		wish->id = *id;
		HASH_ADD(hh, wishes, id, sizeof(*id), wish);
	}
	if (wish->queued)
		DL_DELETE(queue, wish);
	DL_PREPEND(queue, wish);
	wish->queued = true;
	pthread_cond_signal(&wished);
	pthread_mutex_unlock(&wish_lock);
}

static struct wish *next_wish(void)
{
	struct wish *wish;

	pthread_mutex_lock(&wish_lock);
	while (!queue)
		pthread_cond_wait(&wished, &wish_lock);
	wish = queue;
	DL_DELETE(queue, wish);
	wish->queued = false;
	pthread_mutex_unlock(&wish_lock);
	return wish;
}

/* Returns once the token has answered, which may be after a departure and a return. */
static void unseal(struct batch *batch)
{
	pthread_mutex_lock(&line.lock);
	do {
		while (!line.is_up)
			pthread_cond_wait(&line.changed, &line.lock);
	} while (line_call(&line, store, batch, false));
	pthread_mutex_unlock(&line.lock);
}

static unsigned count_cuts(void)
{
	unsigned cuts;

	pthread_mutex_lock(&line.lock);
	cuts = line.cuts;
	pthread_mutex_unlock(&line.lock);
	return cuts;
}

static bool fetch(const struct id *id)
{
	static struct batch batch;
	const struct sealed_key *store_key = &store->settings.store_key;
	unsigned cuts = count_cuts();
	bool is_store_key = id_equal(id, &store_key->id);

	/* The settings have the store key's seal, and the root's key is in the same batch. */
	if (!batch_load(store, id, &batch) && batch.count)
		unseal(&batch);
	batch.count = 1;
	batch.sealed[0] = *store_key;
	if (!keytable_has(id) && (is_store_key || keytable_get_spare(id, &batch.sealed[0])))
		unseal(&batch);
	if (keytable_has(id))
		return true;
	if (cuts == count_cuts()) {
		log_error("no seal of this store opens the key of %s", keyfile_name(id).text);
		keytable_refuse(id);
	}
	return false;
}

static void *grant_wishes(void *unused)
{
	for (;;) {
		struct wish *wish = next_wish();

		if (!keytable_has(&wish->id)) {
			bool granted = fetch(&wish->id);

			pthread_mutex_lock(&wish_lock);
			wish->granted = granted;
			pthread_mutex_unlock(&wish_lock);
		}
		announce();
	}
	return NULL;
}

int keyring_start(const struct store *opened, void (*on_arrival)(void))
{
	int err = line_init(&line);

	store = opened;
	announce = on_arrival;
	keytable_on_missing(wish_for);
	return err ? err : thread_start(grant_wishes, NULL, "keyring");
}

void keyring_resume(void)
{
	pthread_mutex_lock(&wish_lock);
	for (struct wish *wish = wishes; wish; wish = wish->hh.next) {
		if (wish->granted && !wish->queued) {
			DL_APPEND(queue, wish);
			wish->queued = true;
		}
	}
	pthread_mutex_unlock(&wish_lock);
	wish_for(&store->settings.store_key.id);
	pthread_mutex_lock(&line.lock);
	line_raise(&line);
	pthread_mutex_unlock(&line.lock);
}

void keyring_wipe(void)
{
	pthread_mutex_lock(&line.lock);
	line_cut(&line);
	keytable_wipe();
	pthread_mutex_unlock(&line.lock);
	cipher_rest();
}
