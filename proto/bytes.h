/* The one reader of outside bytes, and its writer. Integers are little-endian. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/util.h"

/* A read past the end gives zeros and fails the reader, so one check at the end covers all. */
struct reader {
	const uint8_t *at;
	size_t left;
	bool failed;
};

struct reader reader_of(const void *bytes, size_t size);

/* The next size bytes where they lie, or NULL. */
const uint8_t *reader_span(struct reader *reader, size_t size);
void reader_copy(struct reader *reader, void *out, size_t size);
void reader_expect(struct reader *reader, const void *expected, size_t size);
uint8_t reader_u8(struct reader *reader);
uint16_t reader_u16(struct reader *reader);
uint32_t reader_u32(struct reader *reader);
uint64_t reader_u64(struct reader *reader);

/* A one-byte count. One over the limit fails the reader and gives zero. */
size_t reader_count(struct reader *reader, size_t limit);

/* Returns -EBADMSG if a read failed or bytes are left over. */
MUST_CHECK int reader_finish(const struct reader *reader);

/* Whatever is written has a known bound, so writing past the capacity aborts. */
struct writer {
	uint8_t *bytes;
	size_t size, capacity;
};

struct writer writer_of(void *bytes, size_t capacity);

/* Claims the next size bytes, for the caller to fill. */
uint8_t *writer_span(struct writer *writer, size_t size);
void writer_copy(struct writer *writer, const void *bytes, size_t size);
void writer_u8(struct writer *writer, uint8_t value);
void writer_u16(struct writer *writer, uint16_t value);
void writer_u32(struct writer *writer, uint32_t value);
void writer_u64(struct writer *writer, uint64_t value);
