/*
 * The messages on keyiod's socket. A reply is the request's tag (32 bits), an errno (8 bits, 0
 * for success) and a body; the events of a watch are further replies.
 */
#pragma once

#include <sodium.h>

#include "keyiod/client.h"
#include "proto/bytes.h"

#define LOCAL_SOCKET "keyiod.socket"

enum {
	LOCAL_VERSION = 1,
	LOCAL_BYTES = 256 + CLIENT_KEYS_MAX * (sizeof(struct sealed_key) + KEY_BYTES),
	/* A key call that is waiting gets an EINPROGRESS reply this often. */
	LOCAL_HEARTBEAT_MS = 500,
};

enum local_type {
	LOCAL_FRESH = 1,      /* the seals, then the keys in a sealed box */
	LOCAL_UNSEAL,	      /* a byte for each seal that says if it opened, then the same */
	LOCAL_WATCH,	      /* events: the presence (8 bits) and the end of the lease (64 bits) */
	LOCAL_PRESENCE,	      /* one event, and no search */
	LOCAL_READY_TO_SLEEP, /* no reply */
	LOCAL_LOCK,
	LOCAL_UNLOCK,
	LOCAL_RELOAD,
	LOCAL_STATUS, /* JSON */
};

struct local_request {
	uint8_t type;
	uint32_t tag;
	bool has_audience;
	struct id audience, store;
	uint8_t reply_key[crypto_box_PUBLICKEYBYTES];
	size_t count;
	struct sealed_key sealed[CLIENT_KEYS_MAX];
};

void local_write_request(struct writer *writer, const struct local_request *request);
MUST_CHECK int local_read_request(struct local_request *request, const void *bytes, size_t size);
