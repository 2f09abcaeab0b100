#include "proto/session.h"

#include <sodium.h>
#include <sys/param.h>

#include "proto/derive.h"

void session_start(struct session *session, const struct key *handshake_secret, bool on_laptop)
{
	struct key *to_token = on_laptop ? &session->send_key : &session->receive_key;
	struct key *to_laptop = on_laptop ? &session->receive_key : &session->send_key;

	*session = (struct session){ .open = true };
	derive_bytes(session->id, sizeof(session->id), handshake_secret, "session", "", 0);
	derive_key(to_token, handshake_secret, "laptop to token");
	derive_key(to_laptop, handshake_secret, "token to laptop");
}

void session_end(struct session *session)
{
	sodium_memzero(session, sizeof(*session));
}

struct writer session_message(uint8_t buffer[MESSAGE_BYTES], enum message_type type,
			      uint64_t number)
{
	struct writer writer = writer_of(buffer, MESSAGE_BYTES);

	writer_u8(&writer, type);
	writer_u64(&writer, number);
	return writer;
}

void session_encrypt(struct session *session, const struct writer *message, struct datagram *out)
{
	struct writer writer = wire_write(out, DATAGRAM_DATA);

	if (!session->open)
		abort();
	writer_copy(&writer, session->id, sizeof(session->id));
	writer_u64(&writer, session->sent);
	wire_write_box(&writer, message, &session->send_key, session->sent++);
	out->size = writer.size;
}

static uint8_t bit_of(uint64_t counter)
{
	return (uint8_t)(1U << counter % 8);
}

static uint8_t *byte_of(struct session *session, uint64_t counter)
{
	return &session->seen[counter % REPLAY_WINDOW / 8];
}

static bool is_new(struct session *session, uint64_t counter)
{
	if (counter >= session->received)
		return counter != UINT64_MAX;
	return session->received - counter <= REPLAY_WINDOW &&
	       !(*byte_of(session, counter) & bit_of(counter));
}

static void mark_seen(struct session *session, uint64_t counter)
{
	if (counter >= session->received) {
		uint64_t skipped = MIN(counter - session->received, REPLAY_WINDOW);

		for (uint64_t unseen = counter - skipped; unseen < counter; unseen++)
			*byte_of(session, unseen) &= (uint8_t)~bit_of(unseen);
		session->received = counter + 1;
	}
	*byte_of(session, counter) |= bit_of(counter);
}

int session_decrypt(struct session *session, const struct datagram *in, struct message *message)
{
	struct reader reader = wire_read(in, DATAGRAM_DATA);
	uint64_t counter;

	reader_expect(&reader, session->id, sizeof(session->id));
	counter = reader_u64(&reader);
	if (!session->open || !is_new(session, counter))
		return -EBADMSG;
	message->body = wire_read_box(&reader, in, message->buffer, &session->receive_key, counter);
	message->type = reader_u8(&message->body);
	message->number = reader_u64(&message->body);
	if (message->body.failed)
		return -EBADMSG;
	mark_seen(session, counter);
	return 0;
}

void session_close(struct session *session, enum reason reason, struct datagram *out)
{
	uint8_t buffer[MESSAGE_BYTES];
	struct writer message = session_message(buffer, MESSAGE_CLOSE, 0);

	writer_u8(&message, reason);
	session_encrypt(session, &message, out);
	session_end(session);
}
