/*
 * The frame of every state file: a first line that names its kind and version, the contents, and
 * a checksum. The checksum tells a worn memory card from a wrong PIN; it stops no attacker.
 */
#pragma once

#include "proto/bytes.h"

enum {
	STATE_FILE_FRAME_BYTES = 64,
};

/* A reader of the contents, which has failed if the file is damaged or of another kind. */
struct reader state_file_read(const void *bytes, size_t size, const char *first_line);

struct writer state_file_begin(void *bytes, size_t capacity, const char *first_line);
void state_file_end(struct writer *writer);
