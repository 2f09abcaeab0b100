#include "proto/wire.h"

#include <sodium.h>

enum {
	BOX_NONCE_BYTES = crypto_aead_chacha20poly1305_ietf_NPUBBYTES,
};

int wire_type(const struct datagram *datagram)
{
	struct reader reader = reader_of(datagram->bytes, datagram->size);

	return reader_u8(&reader) == WIRE_VERSION ? reader_u8(&reader) : 0;
}

struct reader wire_read(const struct datagram *datagram, enum datagram_type type)
{
	const uint8_t header[] = { WIRE_VERSION, type };
	struct reader reader = reader_of(datagram->bytes, datagram->size);

	reader_expect(&reader, header, sizeof(header));
	return reader;
}

struct writer wire_write(struct datagram *datagram, enum datagram_type type)
{
	struct writer writer = writer_of(datagram->bytes, sizeof(datagram->bytes));

	writer_u8(&writer, WIRE_VERSION);
	writer_u8(&writer, type);
	return writer;
}

static void make_nonce(uint8_t nonce[BOX_NONCE_BYTES], uint64_t counter)
{
	struct writer writer = writer_of(nonce, BOX_NONCE_BYTES);

	writer_u32(&writer, 0);
	writer_u64(&writer, counter);
}

void wire_write_box(struct writer *writer, const struct writer *plain, const struct key *key,
		    uint64_t counter)
{
	size_t header_size = writer->size;
	uint8_t *box = writer_span(writer, plain->size + TAG_BYTES);
	uint8_t nonce[BOX_NONCE_BYTES];

	make_nonce(nonce, counter);
	crypto_aead_chacha20poly1305_ietf_encrypt(box, NULL, plain->bytes, plain->size,
						  writer->bytes, header_size, NULL, nonce,
						  key->bytes);
}

struct reader wire_read_box(struct reader *reader, const struct datagram *datagram,
			    uint8_t buffer[DATAGRAM_BYTES], const struct key *key, uint64_t counter)
{
	size_t size = reader->left;
	const uint8_t *box = reader_span(reader, size);
	uint8_t nonce[BOX_NONCE_BYTES];

	make_nonce(nonce, counter);
	if (!box || crypto_aead_chacha20poly1305_ietf_decrypt(
			    buffer, NULL, NULL, box, size, datagram->bytes, datagram->size - size,
			    nonce, key->bytes))
		return (struct reader){ .failed = true };
	return reader_of(buffer, size - TAG_BYTES);
}

void wire_write_extension(struct writer *writer)
{
	writer_u16(writer, 0);
}

void wire_skip_extension(struct reader *reader)
{
	reader_span(reader, reader_u16(reader));
}
