#include "ziafs/keys/line.h"

#include <sodium.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/secret.h"
#include "base/thread.h"
#include "keyiod/client.h"
#include "ziafs/store/keytable.h"

enum {
	RETRY_MS = 100,
};

_Static_assert((int)BATCH_KEYS <= (int)CLIENT_KEYS_MAX, "a batch is one call");

int line_init(struct line *line)
{
	*line = (struct line){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.fd = -1,
		.keys = secret_alloc(BATCH_KEYS * sizeof(struct key)),
	};
	return line->keys ? 0 : -ENOMEM;
}

void line_raise(struct line *line)
{
	line->is_up = true;
	pthread_cond_broadcast(&line->changed);
}

void line_cut(struct line *line)
{
	line->is_up = false;
	line->cuts++;
	if (line->in_call)
		shutdown(line->fd, SHUT_RDWR);
	while (line->in_call)
		pthread_cond_wait(&line->changed, &line->lock);
}

int line_ask(struct line *line, const struct store *store, struct batch *batch, bool fresh)
{
	const struct settings *settings = &store->settings;
	const struct id *audience = &settings->store_key.audience;
	bool is_new = sodium_is_zero(audience->bytes, ID_BYTES);
	unsigned cuts = line->cuts;
	bool opened[BATCH_KEYS];
	int err;

	line->in_call = true;
	pthread_mutex_unlock(&line->lock);
	if (fresh)
		err = client_fresh(line->fd, &settings->store_id, is_new ? NULL : audience,
				   batch->sealed, line->keys, batch->count);
	else
		err = client_unseal(line->fd, &settings->store_id, batch->sealed, line->keys,
				    opened, batch->count);
	pthread_mutex_lock(&line->lock);
	if (cuts != line->cuts)
		err = -ENOTCONN;
	if (!err)
		keytable_put(batch->sealed, line->keys, fresh ? NULL : opened, batch->count);
	sodium_memzero(line->keys, BATCH_KEYS * sizeof(struct key));
	secret_wipe_traces();
	line->in_call = false;
	pthread_cond_broadcast(&line->changed);
	return err;
}

int line_call(struct line *line, const struct store *store, struct batch *batch, bool fresh)
{
	int err;

	if (!line->is_up)
		return -ENOTCONN;
	if (line->fd < 0)
		line->fd = client_connect(false);
	err = line->fd < 0 ? line->fd : line_ask(line, store, batch, fresh);
	if (!err)
		return 0;
	if (line->fd >= 0)
		close(line->fd);
	line->fd = -1;
	thread_wait_until(&line->changed, &line->lock, clock_ms() + RETRY_MS);
	return err;
}
