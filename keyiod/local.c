#include "keyiod/local.h"

void local_write_request(struct writer *writer, const struct local_request *request)
{
	writer_u8(writer, LOCAL_VERSION);
	writer_u8(writer, request->type);
	writer_u32(writer, request->tag);
	writer_u8(writer, request->has_audience);
	writer_copy(writer, &request->audience, ID_BYTES);
	writer_copy(writer, &request->store, ID_BYTES);
	writer_copy(writer, request->reply_key, sizeof(request->reply_key));
	writer_u8(writer, (uint8_t)request->count);
	writer_copy(writer, request->sealed, request->count * sizeof(request->sealed[0]));
}

int local_read_request(struct local_request *request, const void *bytes, size_t size)
{
	struct reader reader = reader_of(bytes, size);

	if (reader_u8(&reader) != LOCAL_VERSION)
		return -EBADMSG;
	request->type = reader_u8(&reader);
	request->tag = reader_u32(&reader);
	request->has_audience = reader_count(&reader, 1);
	reader_copy(&reader, &request->audience, ID_BYTES);
	reader_copy(&reader, &request->store, ID_BYTES);
	reader_copy(&reader, request->reply_key, sizeof(request->reply_key));
	request->count = reader_count(&reader, CLIENT_KEYS_MAX);
	reader_copy(&reader, request->sealed, request->count * sizeof(request->sealed[0]));
	return reader_finish(&reader);
}
