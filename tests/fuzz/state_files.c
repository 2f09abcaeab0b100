/* The state files: each input as a whole file, and as the contents of a sound frame. */
#include "keyd/bindings.h"
#include "keyd/vault.h"
#include "keyiod/pairings.h"
#include "proto/state_file.h"
#include "tests/fuzz/fuzz.h"

static void parse(const uint8_t *bytes, size_t size)
{
	static const struct key key;
	struct locked_vault locked;
	struct bindings bindings;
	struct pairings pairings;
	struct vault vault;

	if (!vault_parse(&locked, bytes, size))
		FUZZ_CHECK(vault_open(&vault, &locked, &key) == -EKEYREJECTED);
	if (!bindings_parse(&bindings, bytes, size))
		for (int slot = 0; slot < BINDINGS_MAX && bindings_has(&bindings, slot); slot++)
			FUZZ_CHECK(peer_name_is_valid(bindings.slots[slot].laptop.name));
	if (!pairings_parse(&pairings, bytes, size))
		for (size_t i = 0; i < pairings.count; i++)
			FUZZ_CHECK(strlen(pairings.tokens[i].address) < ADDRESS_TEXT_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const first_lines[] = { VAULT_FIRST_LINE, BINDINGS_FIRST_LINE,
						   PAIRINGS_FIRST_LINE };
	size_t capacity = size + STATE_FILE_FRAME_BYTES;
	uint8_t *framed = must(malloc(capacity));

	parse(data, size);
	for (size_t i = 0; i < COUNT_OF(first_lines); i++) {
		struct writer file = state_file_begin(framed, capacity, first_lines[i]);

		writer_copy(&file, data, size);
		state_file_end(&file);
		parse(framed, file.size);
	}
	free(framed);
	return 0;
}
