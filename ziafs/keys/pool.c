#include "ziafs/keys/pool.h"

#include "base/thread.h"
#include "ziafs/keys/line.h"

enum {
	POOL_BATCHES = 4,
};

/*
 * A ring of batches, counted since the last drain: used <= saved <= fetched. A batch is saved only
 * when it is about to be needed, so that a mount that makes no directory writes nothing.
 */
static struct {
	struct line line;
	const struct store *store;
	void (*announce)(void);
	struct batch ring[POOL_BATCHES];
	unsigned fetched, saved, keys_taken;
	bool is_wanted;
	int save_error;
} pool;

static void *fetch_batches(void *unused)
{
	static struct batch batch;

	pthread_mutex_lock(&pool.line.lock);
	for (;;) {
		while (!pool.line.is_up ||
		       pool.fetched - pool.keys_taken / BATCH_KEYS == POOL_BATCHES)
			pthread_cond_wait(&pool.line.changed, &pool.line.lock);
		batch_name_keys(&batch, BATCH_KEYS);
		if (!line_call(&pool.line, pool.store, &batch, true)) {
			pool.ring[pool.fetched++ % POOL_BATCHES] = batch;
			pthread_cond_broadcast(&pool.line.changed);
		}
	}
	return NULL;
}

/* Stays ahead by as many keys as were taken, up to all that were fetched. */
static bool should_save(void)
{
	return pool.is_wanted && pool.saved < pool.fetched &&
	       pool.saved * BATCH_KEYS <= 2 * pool.keys_taken;
}

static void *save_batches(void *unused)
{
	static struct batch batch;

	pthread_mutex_lock(&pool.line.lock);
	for (;;) {
		unsigned cuts;
		int err;

		while (!should_save())
			pthread_cond_wait(&pool.line.changed, &pool.line.lock);
		batch = pool.ring[pool.saved % POOL_BATCHES];
		cuts = pool.line.cuts;
		pthread_mutex_unlock(&pool.line.lock);
		err = batch_save(pool.store, &batch);
		pthread_mutex_lock(&pool.line.lock);
		if (cuts != pool.line.cuts)
			continue;
		pool.saved += !err;
		pool.is_wanted = !err;
		pool.save_error = err;
		pthread_mutex_unlock(&pool.line.lock);
		pool.announce();
		pthread_mutex_lock(&pool.line.lock);
	}
	return NULL;
}

int pool_init(const struct store *store, void (*on_arrival)(void))
{
	int err = line_init(&pool.line);

	pool.store = store;
	pool.announce = on_arrival;
	if (!err)
		err = thread_start(fetch_batches, NULL, "pool-fetch");
	return err ? err : thread_start(save_batches, NULL, "pool-save");
}

void pool_resume(void)
{
	pthread_mutex_lock(&pool.line.lock);
	line_raise(&pool.line);
	pthread_mutex_unlock(&pool.line.lock);
}

void pool_drain(void)
{
	pthread_mutex_lock(&pool.line.lock);
	line_cut(&pool.line);
	pool.fetched = pool.saved = pool.keys_taken = 0;
	pool.is_wanted = false;
	pthread_mutex_unlock(&pool.line.lock);
}

int pool_take(struct sealed_key *key)
{
	unsigned batch;
	int err = 0;

	pthread_mutex_lock(&pool.line.lock);
	batch = pool.keys_taken / BATCH_KEYS;
	if (batch < pool.saved)
		*key = pool.ring[batch % POOL_BATCHES].sealed[pool.keys_taken++ % BATCH_KEYS];
	else
		err = pool.save_error ? pool.save_error : -ENOKEY;
	pool.save_error = 0;
	pool.is_wanted = !err || err == -ENOKEY;
	if (should_save() || pool.keys_taken % BATCH_KEYS == 0)
		pthread_cond_broadcast(&pool.line.changed);
	pthread_mutex_unlock(&pool.line.lock);
	return err;
}
