#include "ziafs/keys/direct.h"

#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/secret.h"
#include "keyiod/client.h"
#include "ziafs/keys/line.h"
#include "ziafs/store/epoch.h"
#include "ziafs/store/keytable.h"

enum {
	/* Enough for a server that was just unmounted to let go. */
	CLAIM_PATIENCE_MS = 1500,
};

static struct line line;

int direct_init(void)
{
	int err = cipher_init();

	if (!err)
		err = keytable_init();
	if (!err)
		err = line_init(&line);
	if (err) {
		log_error("cannot set up the ciphers: %s", strerror(-err));
		log_hint("ZIA needs OpenSSL 3 with its default provider");
	}
	line.is_up = true;
	return err;
}

int direct_open(struct store *store, const char *path, bool claim)
{
	int err = direct_init();

	if (!err)
		err = store_open(store, path);
	if (err)
		return err;
	err = claim ? store_claim(store->fd, CLAIM_PATIENCE_MS) : 0;
	if (err == -EBUSY) {
		log_error("the store '%s' is already mounted, or in use by another command", path);
		log_hint("'zia status' shows where; unmount it with 'fusermount3 -u MOUNTPOINT'");
		return err;
	}
	if (!err)
		err = epoch_open(store->fd);
	if (err) {
		log_error("cannot open the store '%s': %s", path, strerror(-err));
		log_hint("check that /proc is mounted, and that ZIA's state directory is yours");
	}
	return err;
}

int direct_fetch(const struct store *store, struct batch *batch, bool fresh)
{
	int err;

	pthread_mutex_lock(&line.lock);
	line.fd = client_connect(true);
	err = line.fd < 0 ? line.fd : line_ask(&line, store, batch, fresh);
	if (line.fd >= 0)
		close(line.fd);
	pthread_mutex_unlock(&line.lock);
	return err;
}

int direct_unlock(const struct store *store)
{
	static struct batch batch = { .count = 1 };
	int err;

	batch.sealed[0] = store->settings.store_key;
	err = direct_fetch(store, &batch, false);
	if (!err)
		err = store_verify(store);
	return err == -ENOKEY ? -EBADMSG : err;
}

void direct_end(void)
{
	keytable_wipe();
	cipher_rest();
	secret_wipe_traces();
}

int direct_explain(int err)
{
	if (err != -EBADMSG)
		return client_explain(err);
	log_error(STORE_SETTINGS " is damaged or was tampered with: it is not authentic");
	log_hint("'zia fsck STORE --repair' restores it from its spare copy");
	return EXIT_FAILURE;
}
