#include "keyd/control.h"

#include <stdarg.h>

#include "base/log.h"

__attribute__((format(printf, 2, 3))) static void write_line(struct writer *reply,
							     const char *format, ...)
{
	char line[192];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	writer_copy(reply, line, strlen(line));
	writer_u8(reply, '\n');
}

static void write_laptop(struct writer *reply, const struct peer *laptop, const struct visit *visit)
{
	char address[ADDRESS_TEXT_BYTES];

	if (visit->current.open || visit->next.open) {
		address_format(address, &visit->address);
		write_line(reply, "laptop: %s (connected from %s)", laptop->name, address);
	} else {
		write_line(reply, "laptop: %s (not connected)", laptop->name);
	}
}

static void write_status(const struct token *token, const char *listening_at, struct writer *reply,
			 uint64_t now_ms)
{
	write_line(reply, "state: %s", token->unlocked ? "unlocked" : "locked");
	write_line(reply, "listening: %s", listening_at);
	if (pairing_is_open(&token->window, now_ms))
		write_line(reply, "pairing: open for %u s",
			   (unsigned)((token->window.closes_ms - now_ms) / 1000));
	for (int slot = 0; slot < BINDINGS_MAX; slot++)
		if (bindings_has(&token->bindings, slot))
			write_laptop(reply, &token->bindings.slots[slot].laptop,
				     &token->visits[slot]);
}

static int open_pairing(struct token *token, struct writer *reply, uint64_t now_ms)
{
	char code[CODE_TEXT_BYTES];

	if (!token->unlocked)
		return -ENOKEY;
	pairing_open(&token->window, code, now_ms);
	write_line(reply, "%s", code);
	return 0;
}

static int unlock(struct token *token, struct reader *request)
{
	struct key key;
	int err;

	reader_copy(request, &key, sizeof(key));
	err = reader_finish(request);
	if (!err)
		err = token_unlock(token, &key);
	sodium_memzero(&key, sizeof(key));
	log_info("%s", err ? "refused an attempt to unlock" : "unlocked");
	return err;
}

static int unbind(struct token *token, struct reader *request)
{
	char name[PEER_NAME_MAX + 1];
	int err;

	peer_read_name(request, name);
	err = reader_finish(request);
	if (!err)
		err = token_unbind(token, name);
	if (!err)
		log_info("unbound laptop '%s'", name);
	return err;
}

static int run_command(struct token *token, const char *listening_at, struct reader *request,
		       struct writer *reply, uint64_t now_ms)
{
	uint8_t command = reader_u8(request);

	if (command == CONTROL_UNLOCK)
		return unlock(token, request);
	if (command == CONTROL_UNBIND)
		return unbind(token, request);
	if (reader_finish(request))
		return -EBADMSG;
	switch (command) {
	case CONTROL_STATUS:
		write_status(token, listening_at, reply, now_ms);
		return 0;
	case CONTROL_PAIR:
		return open_pairing(token, reply, now_ms);
	case CONTROL_LOCK:
		token_lock(token);
		log_info("locked");
		return 0;
	default:
		return -EBADMSG;
	}
}

void control_serve(struct token *token, const char *listening_at, struct reader *request,
		   struct writer *reply, uint64_t now_ms)
{
	uint8_t *result = writer_span(reply, 1);

	*result = (uint8_t)-run_command(token, listening_at, request, reply, now_ms);
}
