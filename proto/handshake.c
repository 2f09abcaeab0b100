#include "proto/handshake.h"

#include "proto/derive.h"

/* Each names what one side signs, and the key of the box that carries the signature. */
#define LAPTOP_PROOF "laptop proof"
#define TOKEN_PROOF "token proof"

enum {
	SIGNED_BYTES_MAX = 32 + 2 * POINT_BYTES,
};

/* Ends a datagram with a MAC under the pairing secret, which a stranger cannot make. */
static void end_with_mac(struct writer *writer, const struct peer *peer, struct datagram *out)
{
	size_t covered = writer->size;

	derive_bytes(writer_span(writer, TAG_BYTES), TAG_BYTES, &peer->secret, "mac", out->bytes,
		     covered);
	out->size = writer->size;
}

/* Copies a datagram without its MAC, or leaves the copy empty if the MAC is wrong. */
static void strip_mac(struct datagram *stripped, const struct datagram *in, const struct peer *peer)
{
	size_t covered = in->size - TAG_BYTES;
	uint8_t mac[TAG_BYTES];

	stripped->size = 0;
	if (in->size < TAG_BYTES)
		return;
	derive_bytes(mac, sizeof(mac), &peer->secret, "mac", in->bytes, covered);
	if (crypto_verify_16(mac, in->bytes + covered))
		return;
	memcpy(stripped->bytes, in->bytes, covered);
	stripped->size = covered;
}

static int agree(struct handshake *handshake, const struct peer *peer,
		 const uint8_t own_secret[crypto_scalarmult_SCALARBYTES],
		 const uint8_t other_key[POINT_BYTES])
{
	uint8_t input[3 * POINT_BYTES];
	struct writer writer = writer_of(input, sizeof(input));

	if (crypto_scalarmult(writer_span(&writer, POINT_BYTES), own_secret, other_key))
		return -EBADMSG;
	writer_copy(&writer, handshake->token_key, POINT_BYTES);
	writer_copy(&writer, handshake->laptop_key, POINT_BYTES);
	derive_bytes(&handshake->secret, KEY_BYTES, &peer->secret, "handshake", input,
		     sizeof(input));
	sodium_memzero(input, sizeof(input));
	return 0;
}

static size_t text_to_sign(uint8_t text[SIGNED_BYTES_MAX], const struct handshake *handshake,
			   const char *role)
{
	struct writer writer = writer_of(text, SIGNED_BYTES_MAX);

	writer_copy(&writer, "zia1 ", strlen("zia1 "));
	writer_copy(&writer, role, strlen(role) + 1);
	writer_copy(&writer, handshake->token_key, POINT_BYTES);
	writer_copy(&writer, handshake->laptop_key, POINT_BYTES);
	return writer.size;
}

static void write_audiences(struct writer *writer, const struct audiences *audiences)
{
	writer_u8(writer, (uint8_t)audiences->count);
	for (size_t i = 0; i < audiences->count; i++) {
		writer_copy(writer, &audiences->held[i].id, ID_BYTES);
		writer_u32(writer, audiences->held[i].generation);
	}
}

static void read_audiences(struct reader *reader, struct audiences *audiences)
{
	audiences->count = reader_count(reader, AUDIENCES_MAX);
	if (!audiences->count)
		reader->failed = true;
	for (size_t i = 0; i < audiences->count; i++) {
		reader_copy(reader, &audiences->held[i].id, ID_BYTES);
		audiences->held[i].generation = reader_u32(reader);
	}
}

/* The box's tag is SIGMA's MAC over the sender's identity. Only a token lists audiences. */
static void write_proof(struct writer *writer, const struct handshake *handshake, const char *role,
			const struct identity *self, const struct audiences *audiences)
{
	uint8_t buffer[DATAGRAM_BYTES], text[SIGNED_BYTES_MAX];
	struct writer plain = writer_of(buffer, sizeof(buffer));
	size_t text_size = text_to_sign(text, handshake, role);
	struct key key;

	writer_copy(&plain, self->public_key, IDENTITY_BYTES);
	crypto_sign_detached(writer_span(&plain, crypto_sign_BYTES), NULL, text, text_size,
			     self->secret_key);
	if (audiences)
		write_audiences(&plain, audiences);
	wire_write_extension(&plain);
	derive_key(&key, &handshake->secret, role);
	wire_write_box(writer, &plain, &key, 0);
	sodium_memzero(&key, sizeof(key));
}

static int read_proof(struct reader *reader, const struct datagram *in,
		      const struct handshake *handshake, const char *role, const struct peer *peer,
		      struct audiences *audiences)
{
	uint8_t buffer[DATAGRAM_BYTES], text[SIGNED_BYTES_MAX], signature[crypto_sign_BYTES];
	size_t text_size = text_to_sign(text, handshake, role);
	struct reader plain;
	struct key key;

	derive_key(&key, &handshake->secret, role);
	plain = wire_read_box(reader, in, buffer, &key, 0);
	sodium_memzero(&key, sizeof(key));
	reader_expect(&plain, peer->public_key, IDENTITY_BYTES);
	reader_copy(&plain, signature, sizeof(signature));
	if (audiences)
		read_audiences(&plain, audiences);
	wire_skip_extension(&plain);
	if (reader_finish(&plain) ||
	    crypto_sign_verify_detached(signature, text, text_size, peer->public_key))
		return -EBADMSG;
	return 0;
}

void handshake_knock(const struct peer *token, const uint8_t nonce[NONCE_BYTES],
		     struct datagram *out)
{
	struct writer writer = wire_write(out, DATAGRAM_KNOCK);

	writer_copy(&writer, nonce, NONCE_BYTES);
	end_with_mac(&writer, token, out);
}

int handshake_read_knock(const struct peer *laptop, const struct datagram *in,
			 uint8_t nonce[NONCE_BYTES])
{
	struct datagram knock;
	struct reader reader;

	strip_mac(&knock, in, laptop);
	reader = wire_read(&knock, DATAGRAM_KNOCK);
	reader_copy(&reader, nonce, NONCE_BYTES);
	return reader_finish(&reader);
}

void handshake_make_offer(struct offer *offer)
{
	randombytes_buf(offer->secret_key, sizeof(offer->secret_key));
	crypto_scalarmult_base(offer->public_key, offer->secret_key);
}

void handshake_answer(const struct peer *laptop, const struct knock_answer *answer,
		      struct datagram *out)
{
	struct writer writer = wire_write(out, answer->reason ? DATAGRAM_NOTICE : DATAGRAM_OFFER);

	writer_copy(&writer, answer->nonce, NONCE_BYTES);
	if (answer->reason)
		writer_u8(&writer, answer->reason);
	else
		writer_copy(&writer, answer->public_key, POINT_BYTES);
	end_with_mac(&writer, laptop, out);
}

int handshake_read_answer(const struct peer *token, const struct datagram *in,
			  struct knock_answer *answer)
{
	bool is_notice = wire_type(in) == DATAGRAM_NOTICE;
	struct datagram stripped;
	struct reader reader;

	strip_mac(&stripped, in, token);
	reader = wire_read(&stripped, is_notice ? DATAGRAM_NOTICE : DATAGRAM_OFFER);
	reader_copy(&reader, answer->nonce, NONCE_BYTES);
	answer->reason = is_notice ? reader_u8(&reader) : REASON_NONE;
	if (!answer->reason)
		reader_copy(&reader, answer->public_key, POINT_BYTES);
	return reader_finish(&reader);
}

int handshake_prove(struct handshake *handshake, const struct identity *self,
		    const struct peer *token, const struct knock_answer *answer,
		    struct datagram *out)
{
	struct writer writer = wire_write(out, DATAGRAM_PROOF);
	struct offer own;
	int err;

	handshake_make_offer(&own);
	memcpy(handshake->token_key, answer->public_key, POINT_BYTES);
	memcpy(handshake->laptop_key, own.public_key, POINT_BYTES);
	err = agree(handshake, token, own.secret_key, handshake->token_key);
	sodium_memzero(&own, sizeof(own));
	if (err)
		return err;
	writer_copy(&writer, handshake->token_key, POINT_BYTES);
	writer_copy(&writer, handshake->laptop_key, POINT_BYTES);
	write_proof(&writer, handshake, LAPTOP_PROOF, self, NULL);
	end_with_mac(&writer, token, out);
	return 0;
}

int handshake_read_proof(struct handshake *handshake, const struct offer *offer,
			 const struct peer *laptop, const struct datagram *in)
{
	struct datagram proof;
	struct reader reader;

	strip_mac(&proof, in, laptop);
	reader = wire_read(&proof, DATAGRAM_PROOF);
	reader_expect(&reader, offer->public_key, POINT_BYTES);
	memcpy(handshake->token_key, offer->public_key, POINT_BYTES);
	reader_copy(&reader, handshake->laptop_key, POINT_BYTES);
	if (reader.failed || agree(handshake, laptop, offer->secret_key, handshake->laptop_key))
		return -EBADMSG;
	return read_proof(&reader, &proof, handshake, LAPTOP_PROOF, laptop, NULL);
}

void handshake_accept(const struct handshake *handshake, const struct identity *self,
		      const struct audiences *audiences, struct session *session,
		      struct datagram *out)
{
	struct writer writer = wire_write(out, DATAGRAM_ACCEPT);

	write_proof(&writer, handshake, TOKEN_PROOF, self, audiences);
	out->size = writer.size;
	session_start(session, &handshake->secret, false);
}

int handshake_finish(const struct handshake *handshake, const struct peer *token,
		     const struct datagram *in, struct session *session,
		     struct audiences *audiences)
{
	struct reader reader = wire_read(in, DATAGRAM_ACCEPT);
	struct audiences listed;

	if (read_proof(&reader, in, handshake, TOKEN_PROOF, token, &listed))
		return -EBADMSG;
	*audiences = listed;
	session_start(session, &handshake->secret, true);
	return 0;
}
