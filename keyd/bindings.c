#include "keyd/bindings.h"

#include <stdio.h>
#include <strings.h>

#include "base/file.h"
#include "base/secret.h"
#include "proto/state_file.h"

enum {
	BINDING_BYTES_MAX = PEER_BYTES_MAX + 2 * sizeof(uint64_t),
	FILE_BYTES = STATE_FILE_FRAME_BYTES + BINDINGS_MAX * BINDING_BYTES_MAX,
};

static void read_binding(struct reader *file, struct binding *binding)
{
	peer_read(file, &binding->laptop);
	binding->expires_s = reader_u64(file);
	binding->last_seen_s = reader_u64(file);
}

static void write_binding(struct writer *file, const struct binding *binding)
{
	peer_write(file, &binding->laptop);
	writer_u64(file, binding->expires_s);
	writer_u64(file, binding->last_seen_s);
}

int bindings_parse(struct bindings *bindings, const void *bytes, size_t size)
{
	struct reader file = state_file_read(bytes, size, BINDINGS_FIRST_LINE);

	memset(bindings, 0, sizeof(*bindings));
	for (int slot = 0; slot < BINDINGS_MAX && file.left; slot++)
		read_binding(&file, &bindings->slots[slot]);
	return reader_finish(&file);
}

int bindings_load(struct bindings *bindings, int state_fd)
{
	uint8_t *bytes = must(secret_alloc(FILE_BYTES));
	ssize_t size = file_load(state_fd, BINDINGS_FILE, bytes, FILE_BYTES);
	int err = size < 0 ? (int)size : bindings_parse(bindings, bytes, (size_t)size);

	secret_free(bytes);
	return err == -ENOENT ? 0 : err;
}

static int save(const struct bindings *bindings, int state_fd)
{
	uint8_t *bytes = must(secret_alloc(FILE_BYTES));
	struct writer file = state_file_begin(bytes, FILE_BYTES, BINDINGS_FIRST_LINE);
	int err;

	for (int slot = 0; slot < BINDINGS_MAX; slot++)
		if (bindings_has(bindings, slot))
			write_binding(&file, &bindings->slots[slot]);
	state_file_end(&file);
	err = file_save(state_fd, BINDINGS_FILE, bytes, file.size);
	secret_free(bytes);
	return err;
}

static int replace(struct bindings *bindings, int state_fd, int slot, const struct peer *laptop)
{
	struct binding before = bindings->slots[slot];
	int err;

	bindings->slots[slot] = (struct binding){ .laptop = *laptop };
	err = save(bindings, state_fd);
	if (err)
		bindings->slots[slot] = before;
	sodium_memzero(&before, sizeof(before));
	return err ? err : slot;
}

static int find_name(const struct bindings *bindings, const char *name)
{
	for (int slot = 0; slot < BINDINGS_MAX; slot++)
		if (bindings_has(bindings, slot) &&
		    !strcasecmp(bindings->slots[slot].laptop.name, name))
			return slot;
	return -ESRCH;
}

static int find_slot(const struct bindings *bindings, const struct peer *laptop)
{
	int free_slot = -EUSERS;

	for (int slot = BINDINGS_MAX - 1; slot >= 0; slot--) {
		if (!bindings_has(bindings, slot))
			free_slot = slot;
		else if (peer_is_same_device(&bindings->slots[slot].laptop, laptop))
			return slot;
	}
	return free_slot;
}

static void make_name_unique(const struct bindings *bindings, int slot, struct peer *laptop)
{
	size_t stem = strnlen(laptop->name, PEER_NAME_MAX - strlen("-255"));

	for (uint8_t number = 2;; number++) {
		int holder = find_name(bindings, laptop->name);

		if (holder < 0 || holder == slot)
			return;
		snprintf(laptop->name + stem, sizeof(laptop->name) - stem, "-%u", number);
	}
}

int bindings_add(struct bindings *bindings, int state_fd, struct peer *laptop)
{
	int slot = find_slot(bindings, laptop);

	if (slot < 0)
		return slot;
	make_name_unique(bindings, slot, laptop);
	return replace(bindings, state_fd, slot, laptop);
}

int bindings_remove(struct bindings *bindings, int state_fd, const char *name)
{
	static const struct peer nobody;
	int slot = find_name(bindings, name);

	return slot < 0 ? slot : replace(bindings, state_fd, slot, &nobody);
}
