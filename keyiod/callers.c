#include "keyiod/callers.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/secret.h"
#include "base/socket.h"

/* One message at a time passes through here, and none holds a key in the clear. */
static uint8_t buffer[LOCAL_BYTES];

static struct writer begin_reply(uint32_t tag, int err)
{
	struct writer reply = writer_of(buffer, sizeof(buffer));

	writer_u32(&reply, tag);
	writer_u8(&reply, (uint8_t)-err);
	return reply;
}

static int try_send(const struct caller *caller, const struct writer *reply)
{
	return send(caller->fd, reply->bytes, reply->size, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

/* A caller that has let its replies pile up is dropped. */
static void send_reply(struct caller *caller, const struct writer *reply)
{
	if (try_send(caller, reply))
		caller->gone = true;
}

static void send_result(struct caller *caller, uint32_t tag, int err)
{
	struct writer reply = begin_reply(tag, err);

	send_reply(caller, &reply);
}

static struct writer event_reply(uint32_t tag, struct presence_event event)
{
	struct writer reply = begin_reply(tag, 0);

	writer_u8(&reply, event.presence);
	writer_u64(&reply, event.lease_end_ms);
	return reply;
}

static const struct id *audience_of(const struct local_request *request)
{
	return request->has_audience ? &request->audience : NULL;
}

static struct remote *token_for(const struct callers *callers, const struct caller *caller,
				uint64_t now_ms)
{
	return tokens_find(callers->tokens, audience_of(&caller->request), now_ms);
}

static void end_fetch(struct callers *callers, struct caller *caller)
{
	if (caller->fetch)
		callers->fetch_count--;
	secret_free(caller->fetch);
	caller->fetch = NULL;
}

static void end_activity(struct callers *callers, struct caller *caller)
{
	end_fetch(callers, caller);
	caller->activity = CALLER_IDLE;
	caller->has_heard = caller->is_clogged = false;
}

/* The call that has waited longest, of those whose token is here. */
static struct caller *next_in_line(const struct callers *callers, uint64_t now_ms)
{
	struct caller *first = NULL;

	for (size_t i = 0; i < callers->count; i++) {
		struct caller *caller = callers->all[i];

		if (caller->activity == CALLER_WANTS_KEYS && !caller->fetch &&
		    (!first || caller->asked_ms < first->asked_ms) &&
		    token_for(callers, caller, now_ms))
			first = caller;
	}
	return first;
}

static void start_fetches(struct callers *callers, uint64_t now_ms)
{
	while (callers->fetch_count < CALLERS_FETCHES_MAX) {
		struct caller *caller = next_in_line(callers, now_ms);

		if (!caller)
			return;
		if (!caller->request.has_audience)
			caller->request.audience = *tokens_owner(callers->tokens, now_ms);
		caller->request.has_audience = true;
		caller->fetch = must(secret_alloc(sizeof(*caller->fetch)));
		fetch_init(caller->fetch, &caller->request);
		callers->fetch_count++;
	}
}

/* Sends the missing parts when they are overdue, or at once if their session is no more. */
static void send_parts(struct caller *caller, struct remote *remote, uint64_t now_ms)
{
	const uint8_t *session = remote->link.session.id;
	bool same_session = memcmp(caller->fetch_session, session, SESSION_ID_BYTES) == 0;
	struct writer message;

	if (same_session && now_ms < caller->fetch->resend_ms)
		return;
	if (same_session && caller->fetch->rounds)
		link_doubt(&remote->link, now_ms);
	for (unsigned part = 0; part < FETCH_PARTS_MAX; part++)
		if (fetch_write_part(caller->fetch, part, buffer, &message))
			tokens_send(remote, &message);
	fetch_sent(caller->fetch, remote->link.round_trip_ms, now_ms);
	memcpy(caller->fetch_session, session, SESSION_ID_BYTES);
}

static int error_of(enum presence presence)
{
	switch (presence) {
	case PRESENCE_HERE:
	case PRESENCE_SEARCHING:
		return 0;
	case PRESENCE_UNPAIRED:
		return -ENXIO;
	case PRESENCE_WRONG_TOKEN:
		return -EACCES;
	default:
		return -ENOTCONN;
	}
}

/* Replies to a call that has all its keys, or no more hope of them. */
static void settle_call(struct callers *callers, struct caller *caller, uint64_t now_ms)
{
	const struct id *audience = audience_of(&caller->request);
	enum presence presence = tokens_presence(callers->tokens, audience, now_ms).presence;
	int err = error_of(presence);

	/* The keys that have come do not outlast the lease, even if the call goes on waiting. */
	if (presence != PRESENCE_HERE)
		end_fetch(callers, caller);
	if (!err) {
		struct writer reply = begin_reply(caller->request.tag, 0);

		if (!caller->fetch || caller->fetch->missing)
			return;
		err = fetch_write_reply(caller->fetch, &reply);
		if (!err)
			send_reply(caller, &reply);
	}
	if (err)
		send_result(caller, caller->request.tag, err);
	end_activity(callers, caller);
}

static uint64_t advance_call(struct callers *callers, struct caller *caller, uint64_t now_ms)
{
	if (now_ms >= caller->heartbeat_ms) {
		send_result(caller, caller->request.tag, -EINPROGRESS);
		caller->heartbeat_ms = now_ms + LOCAL_HEARTBEAT_MS;
	}
	if (!caller->fetch)
		return caller->heartbeat_ms;
	send_parts(caller, token_for(callers, caller, now_ms), now_ms);
	return MIN(caller->heartbeat_ms, caller->fetch->resend_ms);
}

void callers_take_answer(void *context, const struct message *answer)
{
	struct callers *callers = context;

	for (size_t i = 0; i < callers->count; i++)
		if (callers->all[i]->fetch)
			fetch_receive(callers->all[i]->fetch, answer);
}

static bool is_news(const struct caller *caller, struct presence_event event)
{
	enum presence heard = caller->heard.presence;

	if (!caller->has_heard)
		return true;
	/* One that knows the token is absent need not hear of each search by another. */
	if (event.presence == PRESENCE_SEARCHING &&
	    (heard == PRESENCE_AWAY || heard == PRESENCE_TOKEN_LOCKED ||
	     heard == PRESENCE_WRONG_TOKEN))
		return false;
	return event.presence != heard || event.lease_end_ms != caller->heard.lease_end_ms;
}

/* A watcher that is not reading misses events, and gets the latest when it reads again. */
static void update_watcher(struct callers *callers, struct caller *caller, uint64_t now_ms)
{
	struct presence_event event =
		tokens_presence(callers->tokens, audience_of(&caller->request), now_ms);
	struct writer reply = event_reply(caller->request.tag, event);
	int err;

	caller->is_clogged = false;
	if (!is_news(caller, event))
		return;
	err = try_send(caller, &reply);
	if (err == -EAGAIN) {
		caller->is_clogged = true;
	} else if (err) {
		caller->gone = true;
	} else {
		caller->heard = event;
		caller->has_heard = true;
		caller->is_ready_to_sleep = false;
	}
}

static void update_watchers(struct callers *callers, uint64_t now_ms)
{
	for (size_t i = 0; i < callers->count; i++)
		if (callers->all[i]->activity == CALLER_WATCHES)
			update_watcher(callers, callers->all[i], now_ms);
}

static void drop_the_gone(struct callers *callers)
{
	size_t kept = 0;

	for (size_t i = 0; i < callers->count; i++) {
		struct caller *caller = callers->all[i];

		if (caller->gone) {
			end_activity(callers, caller);
			close(caller->fd);
			free(caller);
		} else {
			callers->all[kept++] = caller;
		}
	}
	callers->count = kept;
}

uint64_t callers_tick(struct callers *callers, uint64_t now_ms)
{
	uint64_t deadline_ms = NEVER_MS;

	update_watchers(callers, now_ms);
	for (size_t i = 0; i < callers->count; i++)
		if (callers->all[i]->activity == CALLER_WANTS_KEYS)
			settle_call(callers, callers->all[i], now_ms);
	drop_the_gone(callers);
	start_fetches(callers, now_ms);
	for (size_t i = 0; i < callers->count; i++) {
		if (callers->all[i]->activity == CALLER_WANTS_KEYS) {
			uint64_t due_ms = advance_call(callers, callers->all[i], now_ms);

			deadline_ms = MIN(deadline_ms, due_ms);
		}
	}
	return deadline_ms;
}

bool callers_are_ready_to_sleep(const struct callers *callers)
{
	for (size_t i = 0; i < callers->count; i++)
		if (callers->all[i]->activity == CALLER_WATCHES &&
		    !callers->all[i]->is_ready_to_sleep)
			return false;
	return true;
}

void callers_follow_manual_lock(struct callers *callers, uint64_t now_ms)
{
	bool locked = callers->has_unsaved_lock || !access(callers->manual_lock_path, F_OK);

	if (locked != ((callers->tokens->pauses & PAUSE_MANUAL_LOCK) != 0))
		tokens_pause(callers->tokens, PAUSE_MANUAL_LOCK, locked, now_ms);
}

/* The lock takes hold before the disk is touched, which may be slow or full. */
static int set_manual_lock(struct callers *callers, bool locked, uint64_t now_ms)
{
	int err;

	if (!locked && unlink(callers->manual_lock_path) && errno != ENOENT)
		return -errno;
	tokens_pause(callers->tokens, PAUSE_MANUAL_LOCK, locked, now_ms);
	secret_wipe_traces();
	update_watchers(callers, now_ms);
	err = locked ? file_save(AT_FDCWD, callers->manual_lock_path, "", 0) : 0;
	callers->has_unsaved_lock = err != 0;
	return err;
}

static void begin_activity(struct callers *callers, struct caller *caller,
			   const struct local_request *request, uint64_t now_ms)
{
	end_activity(callers, caller);
	caller->request = *request;
	caller->activity = request->type == LOCAL_WATCH ? CALLER_WATCHES : CALLER_WANTS_KEYS;
	caller->asked_ms = now_ms;
	caller->heartbeat_ms = now_ms + LOCAL_HEARTBEAT_MS;
	tokens_search(callers->tokens, audience_of(request), now_ms);
}

static void send_status(struct callers *callers, struct caller *caller, uint32_t tag,
			uint64_t now_ms)
{
	char *json = tokens_status(callers->tokens, now_ms);
	struct writer reply = begin_reply(tag, 0);

	writer_copy(&reply, json, strlen(json));
	send_reply(caller, &reply);
	free(json);
}

static void serve_request(struct callers *callers, struct caller *caller,
			  const struct local_request *request, uint64_t now_ms)
{
	struct writer reply;

	switch (request->type) {
	case LOCAL_FRESH:
	case LOCAL_UNSEAL:
	case LOCAL_WATCH:
		begin_activity(callers, caller, request, now_ms);
		break;
	case LOCAL_PRESENCE:
		reply = event_reply(request->tag, tokens_presence(callers->tokens, NULL, now_ms));
		send_reply(caller, &reply);
		break;
	case LOCAL_READY_TO_SLEEP:
		caller->is_ready_to_sleep = caller->heard.presence == PRESENCE_SLEEP;
		break;
	case LOCAL_LOCK:
	case LOCAL_UNLOCK:
		send_result(caller, request->tag,
			    set_manual_lock(callers, request->type == LOCAL_LOCK, now_ms));
		break;
	case LOCAL_RELOAD:
		send_result(caller, request->tag,
			    tokens_load(callers->tokens, callers->pairings_path, now_ms));
		break;
	case LOCAL_STATUS:
		send_status(callers, caller, request->tag, now_ms);
		break;
	default:
		caller->gone = true;
	}
}

void callers_serve(struct callers *callers, struct caller *caller, uint64_t now_ms)
{
	static struct local_request request;
	ssize_t size = recv(caller->fd, buffer, sizeof(buffer), 0);

	if (size < 0 && errno == EAGAIN)
		return;
	if (size <= 0 || local_read_request(&request, buffer, (size_t)size))
		caller->gone = true;
	else
		serve_request(callers, caller, &request, now_ms);
}

void callers_accept(struct callers *callers, int listen_fd)
{
	int fd = socket_accept(listen_fd);
	struct caller *caller;

	if (fd == -EPERM)
		log_info("refused a connection from another user");
	if (fd < 0)
		return;
	if (callers->count == CALLERS_MAX) {
		close(fd);
		return;
	}
	caller = must(calloc(1, sizeof(*caller)));
	caller->fd = fd;
	callers->all[callers->count++] = caller;
}
