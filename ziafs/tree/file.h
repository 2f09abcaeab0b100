/* Regular files that are open: their locks, and their contents kept in step with the store. */
#pragma once

#include "ziafs/store/content.h"
#include "ziafs/tree/descriptor.h"

/* The keys were wiped, so every file has to show again that its key is here. */
void file_new_visit(void);

/*
 * Gives -ESTALE, on which the kernel looks the name up again and retries, if it was not told the
 * size that the file has now.
 */
MUST_CHECK int file_open(struct node *node, enum access access, uint64_t *size);

/* For a file just made. It takes the descriptor over. */
MUST_CHECK int file_open_new(struct node *node, int fd);
void file_close(struct node *node);

enum file_purpose {
	FILE_TO_READ,
	FILE_TO_CHANGE,
	FILE_TO_EMPTY, /* works even if the file's header is lost */
};

/* Locks an open file, and gives its contents. */
MUST_CHECK int file_lock(struct node *node, enum file_purpose purpose, struct content **content);
void file_unlock(struct node *node);

/* For any regular file, open or not, given its descriptor. */
MUST_CHECK int file_set_times(struct node *node, int fd, const struct timespec times[2]);

MUST_CHECK int file_sync(struct node *node, bool data_only);
MUST_CHECK ssize_t file_read(struct node *node, uint8_t *out, size_t size, uint64_t offset);

/* A number that stays the same only as long as an open file's contents do, or 0. */
uint64_t file_version(struct node *node);

/* Keeps an open file usable after the request is answered, when the kernel may close it. */
void file_retain(struct node *node);
void file_let_go(struct node *node);

/*
 * Takes dirty pages that must not be refused. It calls acknowledge() before it waits for the disk,
 * and keeps what it cannot write.
 */
void file_rescue(struct node *node, const uint8_t *data, size_t size, uint64_t offset,
		 void (*acknowledge)(void *arg), void *arg);

/* Tries again to write what file_rescue() kept. */
void file_write_rescued(void);

/* How many files have such pages. */
size_t file_count_rescued(void);

/*
 * Turns a regular file's stored attributes into plain ones. If another program has changed the
 * file, drops what is cached of it.
 */
MUST_CHECK int file_describe(struct node *node, struct stat *st);

/* With the table lock held. */
bool file_is_open(const struct node *node);
