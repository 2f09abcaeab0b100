#include "proto/bytes.h"

#include <endian.h>
#include <string.h>

struct reader reader_of(const void *bytes, size_t size)
{
	return (struct reader){ .at = bytes, .left = size };
}

const uint8_t *reader_span(struct reader *reader, size_t size)
{
	const uint8_t *span = reader->at;

	if (reader->failed || size > reader->left) {
		reader->failed = true;
		return NULL;
	}
	reader->at += size;
	reader->left -= size;
	return span;
}

void reader_copy(struct reader *reader, void *out, size_t size)
{
	const uint8_t *span = reader_span(reader, size);

	if (span)
		memcpy(out, span, size);
	else
		memset(out, 0, size);
}

void reader_expect(struct reader *reader, const void *expected, size_t size)
{
	const uint8_t *span = reader_span(reader, size);

	if (span && memcmp(span, expected, size) != 0)
		reader->failed = true;
}

uint8_t reader_u8(struct reader *reader)
{
	uint8_t value;

	reader_copy(reader, &value, sizeof(value));
	return value;
}

uint16_t reader_u16(struct reader *reader)
{
	uint16_t value;

	reader_copy(reader, &value, sizeof(value));
	return le16toh(value);
}

uint32_t reader_u32(struct reader *reader)
{
	uint32_t value;

	reader_copy(reader, &value, sizeof(value));
	return le32toh(value);
}

uint64_t reader_u64(struct reader *reader)
{
	uint64_t value;

	reader_copy(reader, &value, sizeof(value));
	return le64toh(value);
}

size_t reader_count(struct reader *reader, size_t limit)
{
	size_t count = reader_u8(reader);

	if (count <= limit)
		return count;
	reader->failed = true;
	return 0;
}

int reader_finish(const struct reader *reader)
{
	return reader->failed || reader->left ? -EBADMSG : 0;
}

struct writer writer_of(void *bytes, size_t capacity)
{
	return (struct writer){ .bytes = bytes, .capacity = capacity };
}

uint8_t *writer_span(struct writer *writer, size_t size)
{
	uint8_t *span = writer->bytes + writer->size;

	if (size > writer->capacity - writer->size)
		abort();
	writer->size += size;
	return span;
}

void writer_copy(struct writer *writer, const void *bytes, size_t size)
{
	memcpy(writer_span(writer, size), bytes, size);
}

void writer_u8(struct writer *writer, uint8_t value)
{
	writer_copy(writer, &value, sizeof(value));
}

void writer_u16(struct writer *writer, uint16_t value)
{
	value = htole16(value);
	writer_copy(writer, &value, sizeof(value));
}

void writer_u32(struct writer *writer, uint32_t value)
{
	value = htole32(value);
	writer_copy(writer, &value, sizeof(value));
}

void writer_u64(struct writer *writer, uint64_t value)
{
	value = htole64(value);
	writer_copy(writer, &value, sizeof(value));
}
