#include "keyiod/tokens.h"

#include <jansson.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/log.h"
#include "base/secret.h"

enum {
	/* After this many, a flood must let the timers and the other sockets have their turn. */
	DATAGRAMS_PER_TURN = 128,
};

static const char *const state_names[] = {
	[LINK_AWAY] = "away",
	[LINK_SEARCHING] = "searching",
	[LINK_TOKEN_LOCKED] = "locked",
	[LINK_HERE] = "here",
};

/*
 * The socket is not connected, so it follows the laptop to any network. The address is parsed
 * for every datagram, since the interface that it names may come and go.
 */
static void send_datagram(struct remote *remote, const struct datagram *datagram)
{
	struct address to;

	if (address_parse(&to, remote->address, AI_NUMERICHOST))
		return;
	if (remote->fd < 0)
		remote->fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (remote->fd >= 0)
		sendto(remote->fd, datagram->bytes, datagram->size, 0, &to.any, to.size);
}

void tokens_send(struct remote *remote, const struct writer *message)
{
	struct datagram out;

	session_encrypt(&remote->link.session, message, &out);
	send_datagram(remote, &out);
}

static void hang_up(struct remote *remote)
{
	struct datagram farewell;

	if (link_close(&remote->link, &farewell))
		send_datagram(remote, &farewell);
	if (remote->fd >= 0)
		close(remote->fd);
	remote->fd = -1;
	remote->logged_state = LINK_SEARCHING;
}

/* Takes the remote of that pairing out of the list if it is there, and otherwise makes one. */
static struct remote *take_remote(struct tokens *tokens, const struct paired_token *paired)
{
	struct remote *remote;

	for (size_t i = 0; i < tokens->count; i++) {
		remote = tokens->remotes[i];
		if (!sodium_memcmp(&remote->link.token.secret, &paired->peer.secret, KEY_BYTES)) {
			tokens->remotes[i] = tokens->remotes[--tokens->count];
			return remote;
		}
	}
	remote = must(secret_alloc(sizeof(*remote)));
	link_init(&remote->link, &tokens->identity, &paired->peer);
	memcpy(remote->address, paired->address, sizeof(remote->address));
	remote->fd = -1;
	remote->logged_state = LINK_SEARCHING;
	return remote;
}

static void search_all(struct tokens *tokens, uint64_t now_ms)
{
	for (size_t i = 0; i < tokens->count && !tokens->pauses; i++)
		link_search(&tokens->remotes[i]->link, now_ms);
}

static void adopt(struct tokens *tokens, const struct pairings *pairings, uint64_t now_ms)
{
	struct remote *kept[PAIRINGS_MAX];

	tokens->identity = pairings->identity;
	for (size_t i = 0; i < pairings->count; i++)
		kept[i] = take_remote(tokens, &pairings->tokens[i]);
	for (size_t i = 0; i < tokens->count; i++) {
		hang_up(tokens->remotes[i]);
		secret_free(tokens->remotes[i]);
	}
	tokens->count = pairings->count;
	for (size_t i = 0; i < tokens->count; i++)
		tokens->remotes[i] = kept[i];
	search_all(tokens, now_ms);
}

int tokens_load(struct tokens *tokens, const char *path, uint64_t now_ms)
{
	struct pairings *pairings = must(secret_alloc(sizeof(*pairings)));
	int err = pairings_load(pairings, path);

	if (!err)
		adopt(tokens, pairings, now_ms);
	secret_free(pairings);
	return err;
}

void tokens_pause(struct tokens *tokens, enum pause pause, bool holds, uint64_t now_ms)
{
	tokens->pauses = holds ? tokens->pauses | pause : tokens->pauses & ~pause;
	for (size_t i = 0; i < tokens->count && holds; i++)
		hang_up(tokens->remotes[i]);
	search_all(tokens, now_ms);
}

void tokens_search(struct tokens *tokens, const struct id *audience, uint64_t now_ms)
{
	if (!tokens_find(tokens, audience, now_ms))
		search_all(tokens, now_ms);
}

static void log_change(struct remote *remote, uint64_t now_ms)
{
	enum link_state state = link_state(&remote->link, now_ms);

	if (state == LINK_SEARCHING || state == remote->logged_state)
		return;
	log_info("token '%s' at %s is %s", remote->link.token.name, remote->address,
		 state_names[state]);
	remote->logged_state = state;
}

uint64_t tokens_tick(struct tokens *tokens, uint64_t now_ms)
{
	uint64_t deadline_ms = NEVER_MS;

	for (size_t i = 0; i < tokens->count && !tokens->pauses; i++) {
		struct remote *remote = tokens->remotes[i];
		struct datagram out;

		while (link_tick(&remote->link, now_ms, &out))
			send_datagram(remote, &out);
		log_change(remote, now_ms);
		deadline_ms = MIN(deadline_ms, link_deadline_ms(&remote->link, now_ms));
	}
	return deadline_ms;
}

void tokens_receive(struct remote *remote,
		    void (*on_answer)(void *context, const struct message *answer), void *context)
{
	struct message *message = must(secret_alloc(sizeof(*message)));

	for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
		struct datagram in;
		ssize_t size = recv(remote->fd, in.bytes, sizeof(in.bytes), MSG_TRUNC);

		if (size < 0)
			break;
		in.size = (size_t)size;
		if (in.size <= sizeof(in.bytes) &&
		    link_receive(&remote->link, &in, clock_ms(), message))
			on_answer(context, message);
	}
	secret_free(message);
}

struct remote *tokens_find(const struct tokens *tokens, const struct id *audience, uint64_t now_ms)
{
	struct remote *best = NULL;

	for (size_t i = 0; i < tokens->count; i++) {
		const struct link *link = &tokens->remotes[i]->link;

		if (link_state(link, now_ms) == LINK_HERE &&
		    (!audience || link_holds(link, audience)) &&
		    (!best || link_lease_end_ms(link) > link_lease_end_ms(&best->link)))
			best = tokens->remotes[i];
	}
	return best;
}

const struct id *tokens_owner(const struct tokens *tokens, uint64_t now_ms)
{
	for (size_t i = 0; i < tokens->count; i++)
		if (link_state(&tokens->remotes[i]->link, now_ms) == LINK_HERE)
			return &tokens->remotes[i]->link.audiences.held[0].id;
	return NULL;
}

static bool any_is(const struct tokens *tokens, enum link_state state, uint64_t now_ms)
{
	for (size_t i = 0; i < tokens->count; i++)
		if (link_state(&tokens->remotes[i]->link, now_ms) == state)
			return true;
	return false;
}

static enum presence why_not_here(const struct tokens *tokens, uint64_t now_ms)
{
	if (tokens->pauses)
		return tokens->pauses & PAUSE_SLEEP ? PRESENCE_SLEEP : PRESENCE_MANUAL_LOCK;
	if (!tokens->count)
		return PRESENCE_UNPAIRED;
	if (any_is(tokens, LINK_SEARCHING, now_ms))
		return PRESENCE_SEARCHING;
	if (any_is(tokens, LINK_TOKEN_LOCKED, now_ms))
		return PRESENCE_TOKEN_LOCKED;
	return any_is(tokens, LINK_HERE, now_ms) ? PRESENCE_WRONG_TOKEN : PRESENCE_AWAY;
}

struct presence_event tokens_presence(const struct tokens *tokens, const struct id *audience,
				      uint64_t now_ms)
{
	const struct remote *remote = tokens_find(tokens, audience, now_ms);

	if (!remote)
		return (struct presence_event){ why_not_here(tokens, now_ms), 0 };
	return (struct presence_event){ PRESENCE_HERE, link_lease_end_ms(&remote->link) };
}

char *tokens_status(const struct tokens *tokens, uint64_t now_ms)
{
	json_t *list = must(json_array()), *status;
	char *text;

	for (size_t i = 0; i < tokens->count; i++) {
		const struct remote *remote = tokens->remotes[i];
		enum link_state state = link_state(&remote->link, now_ms);
		json_t *round_trip = state == LINK_HERE
					     ? json_integer((json_int_t)remote->link.round_trip_ms)
					     : json_null();

		json_array_append_new(list,
				      json_pack("{ss ss ss so}", "name", remote->link.token.name,
						"address", remote->address, "state",
						tokens->pauses ? "paused" : state_names[state],
						"round_trip_ms", round_trip));
	}
	status = json_pack("{sb so}", "manual_lock", (tokens->pauses & PAUSE_MANUAL_LOCK) != 0,
			   "tokens", list);
	text = must(json_dumps(status, 0));
	json_decref(status);
	return text;
}
