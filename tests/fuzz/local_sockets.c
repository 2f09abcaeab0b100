/* Requests on the local sockets of keyd and keyiod. */
#include "keyd/control.h"
#include "keyiod/fetch.h"
#include "tests/fuzz/fuzz.h"
#include "tests/link/couple.h"

static uint8_t buffer[LOCAL_BYTES];

static void to_keyd(const uint8_t *data, size_t size)
{
	static struct couple first, couple;
	struct reader request = reader_of(data, size);
	struct writer reply = writer_of(buffer, CONTROL_BYTES);

	if (!first.token.unlocked)
		couple_init(&first, NULL);
	couple = first;
	control_serve(&couple.token, "127.0.0.1:1", &request, &reply, 0);
}

static void to_keyiod(const uint8_t *data, size_t size)
{
	static struct local_request request;
	static struct fetch fetch;
	struct writer writer = writer_of(buffer, sizeof(buffer));

	if (local_read_request(&request, data, size))
		return;
	local_write_request(&writer, &request);
	FUZZ_CHECK(writer.size == size && memcmp(buffer, data, size) == 0);

	fetch_init(&fetch, &request);
	for (unsigned part = 0; part < FETCH_PARTS_MAX; part++)
		FUZZ_CHECK(fetch_write_part(&fetch, part, buffer, &writer) ==
			   (part * KEYS_PER_MESSAGE < request.count));
	writer = writer_of(buffer, sizeof(buffer));
	if (!fetch_write_reply(&fetch, &writer))
		FUZZ_CHECK(writer.size > request.count * KEY_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	to_keyd(data, size);
	to_keyiod(data, size);
	return 0;
}
