/*
 * Both ends of the link, and pairing. An input is a series of steps: a kind, a length of two
 * bytes, and that many bytes. Some kinds add a true MAC or encrypt the bytes, as a hostile peer
 * could, to reach the parsers behind those checks.
 */
#include <sys/param.h>

#include "keyiod/fetch.h"
#include "proto/derive.h"
#include "tests/fuzz/fuzz.h"
#include "tests/link/couple.h"

enum step {
	RAW,
	WITH_MAC,
	IN_SESSION,
	IN_ACCEPT,
	IN_WELCOME,
	WAIT,
	STEPS
};

enum {
	START_MS = 1000 * 1000,
};

static struct {
	struct couple couple;
	struct pairing pairing;
	struct local_request requests[2];
	struct fetch fetches[2];
	uint64_t now_ms;
} world, first_world;

static const struct address nowhere;

static void to_laptop(void *context, const struct datagram *in, const struct address *to)
{
	struct message message;

	(void)context, (void)to;
	if (link_receive(&world.couple.link, in, world.now_ms, &message))
		for (size_t i = 0; i < COUNT_OF(world.fetches); i++)
			fetch_receive(&world.fetches[i], &message);
}

static void to_token(const struct datagram *in)
{
	token_receive(&world.couple.token, in, &nowhere, world.now_ms);
}

static void to_all(const struct datagram *in)
{
	struct pairing pairing = world.pairing;
	char name[PEER_NAME_MAX + 1];
	struct datagram out;
	struct peer peer;

	to_token(in);
	to_laptop(NULL, in, NULL);
	if (!pairing_finish(&pairing, in, &peer, name))
		FUZZ_CHECK(peer_name_is_valid(peer.name) && peer_name_is_valid(name));
	if (!pairing_request(&pairing, in, &world.couple.laptop, "laptop", &out))
		to_token(&out);
}

static void run_link(void)
{
	struct datagram out;

	while (link_tick(&world.couple.link, world.now_ms, &out))
		to_token(&out);
	FUZZ_CHECK(link_deadline_ms(&world.couple.link, world.now_ms) > world.now_ms);
}

static void send_in_session(const struct writer *plain)
{
	struct session *laptop = &world.couple.link.session;
	struct session *token = &world.couple.token.visits[0].current;
	struct datagram out;

	if (token->open) {
		session_encrypt(token, plain, &out);
		to_laptop(NULL, &out, NULL);
	}
	if (laptop->open) {
		session_encrypt(laptop, plain, &out);
		to_token(&out);
	}
}

static void send_in_accept(const struct writer *plain)
{
	static const struct handshake handshake;
	struct datagram out;
	struct writer writer = wire_write(&out, DATAGRAM_ACCEPT);
	struct peer token = { 0 };
	struct audiences audiences;
	struct session session;
	struct key key;

	derive_key(&key, &handshake.secret, "token proof");
	wire_write_box(&writer, plain, &key, 0);
	out.size = writer.size;
	FUZZ_CHECK(handshake_finish(&handshake, &token, &out, &session, &audiences));
}

static void send_in_welcome(const struct writer *plain)
{
	struct datagram out;
	struct writer writer = wire_write(&out, DATAGRAM_PAIR_WELCOME);
	struct key key;

	writer_copy(&writer, world.pairing.session, NONCE_BYTES);
	derive_key(&key, &world.pairing.key, "pair welcome");
	wire_write_box(&writer, plain, &key, 0);
	out.size = writer.size;
	to_all(&out);
}

static void take_step(enum step step, struct datagram *given)
{
	const struct writer plain = { given->bytes, given->size, given->size };

	if (step == WITH_MAC) {
		derive_bytes(given->bytes + given->size, TAG_BYTES, &world.couple.link.token.secret,
			     "mac", given->bytes, given->size);
		given->size += TAG_BYTES;
	}
	if (step == RAW || step == WITH_MAC)
		to_all(given);
	else if (step == IN_SESSION)
		send_in_session(&plain);
	else if (step == IN_ACCEPT)
		send_in_accept(&plain);
	else if (step == IN_WELCOME)
		send_in_welcome(&plain);
	else
		world.now_ms += given->size * given->size;
	run_link();
}

/* A session in use, a pairing code open, and one call of each kind waiting for its answer. */
static void make_world(void)
{
	char code[CODE_TEXT_BYTES];

	couple_init(&world.couple, to_laptop);
	for (world.now_ms = START_MS; !world.couple.token.visits[0].current.open; world.now_ms++)
		run_link();
	pairing_open(&world.couple.token.window, code, world.now_ms);
	world.pairing.scalar[0] = 1;
	for (size_t i = 0; i < COUNT_OF(world.fetches); i++) {
		world.requests[i].type = i ? LOCAL_UNSEAL : LOCAL_FRESH;
		world.requests[i].count = KEYS_PER_MESSAGE + 1;
		fetch_init(&world.fetches[i], &world.requests[i]);
		world.fetches[i].first_number = 0;
	}
	first_world = world;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of(data, size);

	if (!first_world.now_ms)
		make_world();
	world = first_world;
	while (input.left >= 3) {
		enum step step = reader_u8(&input) % STEPS;
		struct datagram given = { .size = reader_u16(&input) };

		given.size = MIN(given.size, MIN(input.left, (size_t)MESSAGE_BYTES));
		reader_copy(&input, given.bytes, given.size);
		take_step(step, &given);
	}
	return 0;
}
