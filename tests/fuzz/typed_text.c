/* What people type: recovery keys, pairing codes, PINs and addresses. */
#include "base/address.h"
#include "keyd/pin.h"
#include "proto/pairing.h"
#include "proto/recovery.h"
#include "tests/fuzz/fuzz.h"

static void try_address(const char *text)
{
	char shown[ADDRESS_TEXT_BYTES];
	struct address address;

	if (address_parse(&address, text, AI_NUMERICHOST))
		return;
	address_format(shown, &address);
	FUZZ_CHECK(!address_parse(&address, shown, AI_NUMERICHOST));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data;
	char *string = must(strndup(size ? text : "", size));
	struct code code;
	struct key secret;
	struct pin pin;

	if (!recovery_parse(&secret, text, size))
		FUZZ_CHECK(size >= RECOVERY_DIGITS);
	if (!pairing_parse_code(&code, text, size))
		FUZZ_CHECK(strlen(code.digits) == CODE_DIGITS);
	if (!pin_parse(&pin, text, size))
		FUZZ_CHECK(pin.size >= PIN_MIN && !memchr(pin.text, '\n', pin.size));
	try_address(string);
	free(string);
	return 0;
}
