#include "proto/state_file.h"

#include <sodium.h>
#include <string.h>

enum {
	CHECKSUM_BYTES = 16,
};

struct reader state_file_read(const void *bytes, size_t size, const char *first_line)
{
	size_t covered = size < CHECKSUM_BYTES ? 0 : size - CHECKSUM_BYTES;
	struct reader file = reader_of(bytes, size), contents = reader_of(bytes, covered);
	uint8_t checksum[CHECKSUM_BYTES];

	crypto_generichash(checksum, sizeof(checksum), reader_span(&file, covered), covered, NULL,
			   0);
	reader_expect(&file, checksum, sizeof(checksum));
	contents.failed = file.failed;
	reader_expect(&contents, first_line, strlen(first_line));
	return contents;
}

struct writer state_file_begin(void *bytes, size_t capacity, const char *first_line)
{
	struct writer writer = writer_of(bytes, capacity);

	writer_copy(&writer, first_line, strlen(first_line));
	return writer;
}

void state_file_end(struct writer *writer)
{
	size_t covered = writer->size;

	crypto_generichash(writer_span(writer, CHECKSUM_BYTES), CHECKSUM_BYTES, writer->bytes,
			   covered, NULL, 0);
}
