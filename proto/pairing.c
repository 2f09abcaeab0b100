#include "proto/pairing.h"

#include "proto/derive.h"

int pairing_parse_code(struct code *code, const char *text, size_t size)
{
	*code = (struct code){ 0 };
	if (typed_digits(code->digits, CODE_DIGITS, text, size) != CODE_DIGITS)
		return -EINVAL;
	return strspn(code->digits, "0123456789") == CODE_DIGITS ? 0 : -EINVAL;
}

static struct cpace cpace_of(const struct pairing *pairing, const char *password)
{
	struct cpace cpace = { .password = password,
			       .channel = "zia1 pairing",
			       .initiator_data = "laptop",
			       .responder_data = "token" };

	memcpy(cpace.session, pairing->session, NONCE_BYTES);
	return cpace;
}

static int agree(struct pairing *pairing, bool on_laptop)
{
	const uint8_t *own = on_laptop ? pairing->laptop_share : pairing->token_share;
	const uint8_t *other = on_laptop ? pairing->token_share : pairing->laptop_share;
	struct cpace cpace = cpace_of(pairing, NULL);
	uint8_t key[CPACE_KEY_BYTES];
	int err = cpace_key(key, &cpace, on_laptop, pairing->scalar, own, other);

	if (!err)
		memcpy(&pairing->key, key, KEY_BYTES);
	sodium_memzero(key, sizeof(key));
	return err;
}

static struct writer begin(struct datagram *out, enum datagram_type type,
			   const struct pairing *pairing)
{
	struct writer writer = wire_write(out, type);

	writer_copy(&writer, pairing->session, NONCE_BYTES);
	return writer;
}

/* The box that ends a REQUEST or a WELCOME. Only a WELCOME names the other side too. */
static void write_introduction(struct writer *writer, const struct pairing *pairing,
			       const char *label, const struct identity *self, const char *own_name,
			       const char *other_name)
{
	uint8_t buffer[DATAGRAM_BYTES];
	struct writer plain = writer_of(buffer, sizeof(buffer));
	struct key key;

	writer_copy(&plain, self->public_key, IDENTITY_BYTES);
	peer_write_name(&plain, own_name);
	if (other_name)
		peer_write_name(&plain, other_name);
	wire_write_extension(&plain);
	derive_key(&key, &pairing->key, label);
	wire_write_box(writer, &plain, &key, 0);
	sodium_memzero(&key, sizeof(key));
}

static int read_introduction(struct reader *reader, const struct datagram *in,
			     const struct pairing *pairing, const char *label, struct peer *sender,
			     char *own_name)
{
	uint8_t buffer[DATAGRAM_BYTES];
	struct reader plain;
	struct key key;

	derive_key(&key, &pairing->key, label);
	plain = wire_read_box(reader, in, buffer, &key, 0);
	sodium_memzero(&key, sizeof(key));
	reader_copy(&plain, sender->public_key, IDENTITY_BYTES);
	peer_read_name(&plain, sender->name);
	if (own_name)
		peer_read_name(&plain, own_name);
	wire_skip_extension(&plain);
	derive_key(&sender->secret, &pairing->key, "pairing secret");
	return reader_finish(&plain);
}

int pairing_start(struct pairing *pairing, const struct code *code, struct datagram *out)
{
	struct writer writer;
	struct cpace cpace;

	randombytes_buf(pairing->session, NONCE_BYTES);
	crypto_core_ristretto255_scalar_random(pairing->scalar);
	cpace = cpace_of(pairing, code->digits);
	if (cpace_share(pairing->laptop_share, &cpace, pairing->scalar))
		return -EBADMSG;
	writer = begin(out, DATAGRAM_PAIR_START, pairing);
	writer_copy(&writer, pairing->laptop_share, POINT_BYTES);
	out->size = writer.size;
	return 0;
}

int pairing_request(struct pairing *pairing, const struct datagram *in, const struct identity *self,
		    const char *name, struct datagram *out)
{
	struct reader reader = wire_read(in, DATAGRAM_PAIR_SHARE);
	struct writer writer;

	reader_expect(&reader, pairing->session, NONCE_BYTES);
	reader_copy(&reader, pairing->token_share, POINT_BYTES);
	if (reader_finish(&reader) || agree(pairing, true))
		return -EBADMSG;
	sodium_memzero(pairing->scalar, sizeof(pairing->scalar));
	writer = begin(out, DATAGRAM_PAIR_REQUEST, pairing);
	writer_copy(&writer, pairing->laptop_share, POINT_BYTES);
	writer_copy(&writer, pairing->token_share, POINT_BYTES);
	write_introduction(&writer, pairing, "pair request", self, name, NULL);
	out->size = writer.size;
	return 0;
}

int pairing_finish(const struct pairing *pairing, const struct datagram *in, struct peer *token,
		   char own_name[PEER_NAME_MAX + 1])
{
	bool refused = wire_type(in) == DATAGRAM_PAIR_REFUSAL;
	struct reader reader =
		wire_read(in, refused ? DATAGRAM_PAIR_REFUSAL : DATAGRAM_PAIR_WELCOME);
	uint8_t reason;

	reader_expect(&reader, pairing->session, NONCE_BYTES);
	if (!refused)
		return read_introduction(&reader, in, pairing, "pair welcome", token, own_name);
	reason = reader_u8(&reader);
	if (reader_finish(&reader))
		return -EBADMSG;
	return reason == REASON_WRONG_CODE ? -EKEYREJECTED : -ENOSPC;
}

void pairing_open(struct pairing_window *window, char text[CODE_TEXT_BYTES], uint64_t now_ms)
{
	sodium_memzero(window, sizeof(*window));
	for (int i = 0; i < CODE_DIGITS; i++)
		window->code.digits[i] = (char)('0' + randombytes_uniform(10));
	randombytes_buf(&window->seed, KEY_BYTES);
	window->closes_ms = now_ms + CODE_LIFE_MS;
	typed_group(text, window->code.digits, CODE_DIGITS);
}

bool pairing_is_open(const struct pairing_window *window, uint64_t now_ms)
{
	return now_ms < window->closes_ms;
}

static void close_window(struct pairing_window *window)
{
	window->closes_ms = 0;
	sodium_memzero(&window->code, sizeof(window->code));
	sodium_memzero(&window->seed, sizeof(window->seed));
}

/* The token's scalar and share follow from the window, the session and the laptop's share. */
static int make_token_share(struct pairing *pairing, const struct pairing_window *window)
{
	uint8_t input[NONCE_BYTES + POINT_BYTES];
	uint8_t wide[crypto_core_ristretto255_NONREDUCEDSCALARBYTES];
	struct cpace cpace = cpace_of(pairing, window->code.digits);

	memcpy(input, pairing->session, NONCE_BYTES);
	memcpy(input + NONCE_BYTES, pairing->laptop_share, POINT_BYTES);
	crypto_generichash(wide, sizeof(wide), input, sizeof(input), window->seed.bytes, KEY_BYTES);
	crypto_core_ristretto255_scalar_reduce(pairing->scalar, wide);
	sodium_memzero(wide, sizeof(wide));
	return cpace_share(pairing->token_share, &cpace, pairing->scalar);
}

static void serve_start(const struct pairing_window *window, struct pairing *pairing,
			const struct datagram *in, struct datagram *out, uint64_t now_ms)
{
	struct reader reader = wire_read(in, DATAGRAM_PAIR_START);
	struct writer writer;

	reader_copy(&reader, pairing->session, NONCE_BYTES);
	reader_copy(&reader, pairing->laptop_share, POINT_BYTES);
	if (reader_finish(&reader) || !pairing_is_open(window, now_ms) ||
	    make_token_share(pairing, window))
		return;
	writer = begin(out, DATAGRAM_PAIR_SHARE, pairing);
	writer_copy(&writer, pairing->token_share, POINT_BYTES);
	out->size = writer.size;
}

/* Writes a WELCOME or a REFUSAL. Returns whether the laptop knew the code. */
static bool judge(const struct pairing *pairing, const struct pairing_host *host,
		  struct reader *reader, const struct datagram *in, struct datagram *out)
{
	struct peer laptop;
	bool knew_code = !read_introduction(reader, in, pairing, "pair request", &laptop, NULL);
	struct writer writer;

	if (knew_code && !host->bind(host->context, &laptop)) {
		writer = begin(out, DATAGRAM_PAIR_WELCOME, pairing);
		write_introduction(&writer, pairing, "pair welcome", host->identity, host->name,
				   laptop.name);
	} else {
		writer = begin(out, DATAGRAM_PAIR_REFUSAL, pairing);
		writer_u8(&writer, knew_code ? REASON_CANNOT_BIND : REASON_WRONG_CODE);
	}
	out->size = writer.size;
	sodium_memzero(&laptop, sizeof(laptop));
	return knew_code;
}

static const struct verdict *find_verdict(const struct pairing_window *window,
					  const struct pairing *pairing)
{
	for (size_t i = 0; i < window->verdict_count; i++)
		if (memcmp(window->verdicts[i].session, pairing->session, NONCE_BYTES) == 0)
			return &window->verdicts[i];
	return NULL;
}

static int serve_request(struct pairing_window *window, const struct pairing_host *host,
			 struct pairing *pairing, const struct datagram *in, struct datagram *out,
			 uint64_t now_ms)
{
	struct reader reader = wire_read(in, DATAGRAM_PAIR_REQUEST);
	const struct verdict *earlier;
	struct verdict *verdict;
	bool knew_code;

	reader_copy(&reader, pairing->session, NONCE_BYTES);
	reader_copy(&reader, pairing->laptop_share, POINT_BYTES);
	earlier = find_verdict(window, pairing);
	if (earlier && now_ms < earlier->forget_ms)
		*out = earlier->answer;
	if (earlier || !pairing_is_open(window, now_ms) || make_token_share(pairing, window))
		return 0;

	/* A request that was recorded under another code fails here, and costs no try. */
	reader_expect(&reader, pairing->token_share, POINT_BYTES);
	if (reader.failed || agree(pairing, false))
		return 0;
	knew_code = judge(pairing, host, &reader, in, out);

	verdict = &window->verdicts[window->verdict_count++];
	memcpy(verdict->session, pairing->session, NONCE_BYTES);
	verdict->forget_ms = now_ms + IDLE_MS;
	verdict->answer = *out;
	if (knew_code || window->verdict_count == CODE_TRIES)
		close_window(window);
	return knew_code ? 0 : -EKEYREJECTED;
}

int pairing_serve(struct pairing_window *window, const struct pairing_host *host,
		  const struct datagram *in, struct datagram *out, uint64_t now_ms)
{
	struct pairing pairing;
	int err = 0;

	out->size = 0;
	if (wire_type(in) == DATAGRAM_PAIR_START)
		serve_start(window, &pairing, in, out, now_ms);
	else
		err = serve_request(window, host, &pairing, in, out, now_ms);
	sodium_memzero(&pairing, sizeof(pairing));
	return err;
}
