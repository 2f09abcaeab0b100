#include "ziafs/store/cipher.h"

#include <endian.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <sodium.h>
#include <string.h>
#include <utlist.h>

#include "base/secret.h"
#include "ziafs/store/keytable.h"

enum {
	SIV_KEY_BYTES = 64,
	NONCE_STOCK = 256,
	WRITES_PER_SELECTOR = 1 << 24,
	/* How deep key derivation and OpenSSL's assembly leave key material on the stack. */
	TRACE_BYTES = 4096,
};

struct block_key {
	struct file_key file;
	uint8_t selector[4];
};

struct gcm {
	EVP_CIPHER_CTX *context;
	struct block_key key;
	bool keyed;
};

/* What one thread keeps between calls, in secret memory. */
struct engine {
	struct engine *next;
	_Atomic bool is_awake;
	struct {
		struct gcm sealer, opener;
		EVP_CIPHER_CTX *siv, *ctr;
		struct id name_key_id;
		bool has_name_key;
		uint8_t name_key[SIV_KEY_BYTES];
		uint8_t selector[4];
		unsigned selector_writes_left;
		uint8_t nonces[NONCE_STOCK][12];
		unsigned nonces_left;
	} hot;
};

/* Read-held while keys are in use. */
static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static struct engine *engines;
static _Thread_local struct engine *engine;
static EVP_CIPHER *aes_gcm, *aes_siv, *aes_ctr;

static void *heap_alloc(size_t size, const char *file, int line)
{
	return secret_alloc(size);
}

static void *heap_realloc(void *old, size_t size, const char *file, int line)
{
	return secret_realloc(old, size);
}

static void heap_free(void *old, const char *file, int line)
{
	secret_free(old);
}

int cipher_init(void)
{
	if (!CRYPTO_set_mem_functions(heap_alloc, heap_realloc, heap_free) ||
	    !OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CONFIG, NULL))
		return -ENOMEM;
	aes_gcm = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
	aes_siv = EVP_CIPHER_fetch(NULL, "AES-256-SIV", NULL);
	aes_ctr = EVP_CIPHER_fetch(NULL, "AES-256-CTR", NULL);
	return aes_gcm && aes_siv && aes_ctr ? 0 : -ENOTSUP;
}

void cipher_rest(void)
{
	pthread_rwlock_wrlock(&lock);
	for (struct engine *each = engines; each; each = each->next) {
		EVP_CIPHER_CTX_free(each->hot.sealer.context);
		EVP_CIPHER_CTX_free(each->hot.opener.context);
		EVP_CIPHER_CTX_free(each->hot.siv);
		EVP_CIPHER_CTX_free(each->hot.ctr);
		sodium_memzero(&each->hot, sizeof(each->hot));
		each->is_awake = false;
	}
	keytable_rest();
	pthread_rwlock_unlock(&lock);
}

bool cipher_is_awake(void)
{
	return engine && engine->is_awake;
}

static void enter(void)
{
	if (!engine) {
		engine = must(secret_alloc(sizeof(*engine)));
		pthread_rwlock_wrlock(&lock);
		LL_PREPEND(engines, engine);
		pthread_rwlock_unlock(&lock);
	}
	pthread_rwlock_rdlock(&lock);
	if (!engine->is_awake)
		engine->is_awake = true;
}

__attribute__((noinline, no_sanitize_address)) static int leave(int err)
{
	uint8_t below[TRACE_BYTES];

	sodium_memzero(below, sizeof(below));
	secret_wipe_registers();
	pthread_rwlock_unlock(&lock);
	return err;
}

/* OpenSSL fails on good arguments only when the arena is full. */
static void check(int succeeded)
{
	if (succeeded <= 0)
		abort();
}

static void set_key(EVP_CIPHER_CTX **context, const EVP_CIPHER *cipher, const uint8_t *key,
		    const uint8_t *iv, bool encrypt)
{
	bool is_new = !*context;

	if (is_new)
		*context = must(EVP_CIPHER_CTX_new());
	check(EVP_CipherInit_ex2(*context, is_new ? cipher : NULL, key, iv, encrypt, NULL));
}

static bool update(EVP_CIPHER_CTX *context, void *out, const void *in, size_t size)
{
	int written;

	return EVP_CipherUpdate(context, out, &written, in, (int)size) > 0;
}

static bool finish(EVP_CIPHER_CTX *context)
{
	uint8_t none[1];
	int written;

	return EVP_CipherFinal_ex(context, none, &written) > 0;
}

static void get_tag(EVP_CIPHER_CTX *context, uint8_t *tag)
{
	check(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, CIPHER_TAG_BYTES, tag));
}

static void set_tag(EVP_CIPHER_CTX *context, const uint8_t *tag)
{
	check(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, CIPHER_TAG_BYTES, (void *)tag));
}

static int start_block(struct gcm *gcm, bool encrypt, const struct file_key *file, uint64_t number,
		       const struct block_trailer *trailer)
{
	struct block_key wanted = { .file = *file };
	uint64_t associated = htole64(number);
	uint8_t key[KEY_BYTES];
	bool same;
	int err;

	memcpy(wanted.selector, trailer->selector, sizeof(wanted.selector));
	same = gcm->keyed && !memcmp(&gcm->key, &wanted, sizeof(wanted));
	if (!same) {
		err = keytable_derive(key, sizeof(key), &file->key_id, "block",
				      (const uint8_t *)&wanted + ID_BYTES,
				      sizeof(wanted) - ID_BYTES);
		if (err)
			return err;
		gcm->key = wanted;
		gcm->keyed = true;
	}
	set_key(&gcm->context, aes_gcm, same ? NULL : key, trailer->nonce, encrypt);
	sodium_memzero(key, sizeof(key));
	check(update(gcm->context, NULL, &associated, sizeof(associated)));
	return 0;
}

static void draw_nonce(struct block_trailer *trailer)
{
	if (!engine->hot.selector_writes_left) {
		randombytes_buf(engine->hot.selector, sizeof(engine->hot.selector));
		engine->hot.selector_writes_left = WRITES_PER_SELECTOR;
	}
	if (!engine->hot.nonces_left) {
		randombytes_buf(engine->hot.nonces, sizeof(engine->hot.nonces));
		engine->hot.nonces_left = NONCE_STOCK;
	}
	engine->hot.selector_writes_left--;
	memcpy(trailer->selector, engine->hot.selector, sizeof(trailer->selector));
	memcpy(trailer->nonce, engine->hot.nonces[--engine->hot.nonces_left],
	       sizeof(trailer->nonce));
}

int cipher_seal_block(uint8_t *sealed, struct block_trailer *trailer, const struct file_key *key,
		      uint64_t number, const uint8_t *bytes, size_t size, const uint8_t note[8])
{
	EVP_CIPHER_CTX *context;
	int err;

	enter();
	draw_nonce(trailer);
	err = start_block(&engine->hot.sealer, true, key, number, trailer);
	if (err)
		return leave(err);
	context = engine->hot.sealer.context;
	check(update(context, sealed, bytes, size) && update(context, sealed + size, note, 8) &&
	      finish(context));
	get_tag(context, trailer->tag);
	return leave(0);
}

int cipher_open_block(uint8_t *bytes, size_t size, uint8_t note[8], const struct file_key *key,
		      uint64_t number, const uint8_t *sealed, const struct block_trailer *trailer)
{
	EVP_CIPHER_CTX *context;
	int err;

	enter();
	err = start_block(&engine->hot.opener, false, key, number, trailer);
	if (err)
		return leave(err);
	context = engine->hot.opener.context;
	set_tag(context, trailer->tag);
	check(update(context, bytes, sealed, size) && update(context, note, sealed + size, 8));
	if (finish(context))
		return leave(0);
	sodium_memzero(bytes, size);
	return leave(-EBADMSG);
}

static void siv_seal(uint8_t *sealed, const uint8_t *key, const void *plain, size_t size)
{
	set_key(&engine->hot.siv, aes_siv, key, NULL, true);
	check(update(engine->hot.siv, sealed + CIPHER_TAG_BYTES, plain, size) &&
	      finish(engine->hot.siv));
	get_tag(engine->hot.siv, sealed);
}

static int siv_open(void *plain, size_t size, const uint8_t *key, const uint8_t *sealed)
{
	set_key(&engine->hot.siv, aes_siv, key, NULL, false);
	set_tag(engine->hot.siv, sealed);
	if (update(engine->hot.siv, plain, sealed + CIPHER_TAG_BYTES, size) &&
	    finish(engine->hot.siv))
		return 0;
	sodium_memzero(plain, size);
	return -EBADMSG;
}

static int load_name_key(const struct id *id)
{
	int err = 0;

	if (!engine->hot.has_name_key || !id_equal(&engine->hot.name_key_id, id))
		err = keytable_derive(engine->hot.name_key, SIV_KEY_BYTES, id, "name", "", 0);
	engine->hot.name_key_id = *id;
	engine->hot.has_name_key = !err;
	return err;
}

int cipher_seal_name(uint8_t *sealed, const struct id *key, const void *plain, size_t size)
{
	int err;

	enter();
	err = load_name_key(key);
	if (!err)
		siv_seal(sealed, engine->hot.name_key, plain, size);
	return leave(err);
}

int cipher_open_name(void *plain, size_t size, const struct id *key, const uint8_t *sealed)
{
	int err;

	enter();
	err = load_name_key(key);
	if (!err)
		err = siv_open(plain, size, engine->hot.name_key, sealed);
	return leave(err);
}

int cipher_wrap(uint8_t *wrapped, const struct id *key, const char *label, const void *plain,
		size_t size)
{
	uint8_t derived[SIV_KEY_BYTES];
	int err;

	randombytes_buf(wrapped, CIPHER_SALT_BYTES);
	enter();
	err = keytable_derive(derived, sizeof(derived), key, label, wrapped, CIPHER_SALT_BYTES);
	if (!err)
		siv_seal(wrapped + CIPHER_SALT_BYTES, derived, plain, size);
	sodium_memzero(derived, sizeof(derived));
	return leave(err);
}

int cipher_unwrap(void *plain, size_t size, const struct id *key, const char *label,
		  const uint8_t *wrapped)
{
	uint8_t derived[SIV_KEY_BYTES];
	int err;

	enter();
	err = keytable_derive(derived, sizeof(derived), key, label, wrapped, CIPHER_SALT_BYTES);
	if (!err)
		err = siv_open(plain, size, derived, wrapped + CIPHER_SALT_BYTES);
	sodium_memzero(derived, sizeof(derived));
	return leave(err);
}

int cipher_mac(void *mac, size_t size, const struct id *key, const char *label, const void *data,
	       size_t data_size)
{
	enter();
	return leave(keytable_derive(mac, size, key, label, data, data_size));
}

int cipher_mask(uint8_t *data, size_t size, const struct file_key *key, uint64_t offset)
{
	uint64_t counter[2] = { 0, htobe64(offset / 16) };
	uint8_t derived[KEY_BYTES];
	int err;

	enter();
	err = keytable_derive(derived, sizeof(derived), &key->key_id, "cache", key->salt,
			      sizeof(key->salt));
	if (!err) {
		set_key(&engine->hot.ctr, aes_ctr, derived, (const uint8_t *)counter, true);
		check(update(engine->hot.ctr, data, data, size));
	}
	sodium_memzero(derived, sizeof(derived));
	return leave(err);
}

/* With a NULL box, only gives the public key. */
static int use_waiting_key(uint8_t *public_key, uint8_t *plain, const struct id *key,
			   const uint8_t *box, size_t box_size)
{
	uint8_t seed[crypto_box_SEEDBYTES], secret_key[crypto_box_SECRETKEYBYTES];
	int err;

	enter();
	err = keytable_derive(seed, sizeof(seed), key, "waiting", "", 0);
	if (!err && (crypto_box_seed_keypair(public_key, secret_key, seed) ||
		     (box && crypto_box_seal_open(plain, box, box_size, public_key, secret_key))))
		err = -EBADMSG;
	sodium_memzero(seed, sizeof(seed));
	sodium_memzero(secret_key, sizeof(secret_key));
	secret_wipe_traces();
	return leave(err);
}

int cipher_waiting_key(uint8_t public_key[CIPHER_PUBLIC_KEY_BYTES], const struct id *key)
{
	return use_waiting_key(public_key, NULL, key, NULL, 0);
}

int cipher_open_waiting(uint8_t *plain, const struct id *key, const uint8_t *box, size_t box_size)
{
	uint8_t public_key[CIPHER_PUBLIC_KEY_BYTES];

	return use_waiting_key(public_key, plain, key, box, box_size);
}
