#include "keyiod/client.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/secret.h"
#include "base/socket.h"
#include "keyiod/local.h"

enum {
	CONNECT_TIMEOUT_MS = 100,
	STATUS_TIMEOUT_MS = 500,
	/* Several missed heartbeats: keyiod is frozen. */
	SILENCE_MS = 6 * LOCAL_HEARTBEAT_MS,
	START_TIMEOUT_MS = 3000,
	START_RETRY_MS = 25,
	EVENT_BYTES = 64,
};

/* Too large for the stack of a thread that serves a file system. */
struct call {
	struct local_request request;
	struct reader reply;
	uint8_t buffer[LOCAL_BYTES];
};

/* Returns once the new keyiod is listening, or has found that another holds the lock. */
static int start_keyiod(void)
{
	char program[PATH_MAX], option[] = "--detach";
	char *const argv[] = { program, option, NULL };
	int err, status = 0;
	pid_t pid;

	paths_program(program, "keyiod");
	err = posix_spawnp(&pid, program, NULL, NULL, argv, environ);
	if (err) {
		log_error("cannot run %s: %s", program, strerror(err));
		return -ECHILD;
	}
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	return status ? -ECHILD : 0;
}

static int try_connect(const char *path)
{
	int fd = socket_connect(path, CONNECT_TIMEOUT_MS);

	return fd == -ENOENT || fd == -ECONNREFUSED ? -ESRCH : fd;
}

int client_connect(bool start)
{
	uint64_t deadline_ms = clock_ms() + START_TIMEOUT_MS;
	char path[PATH_MAX];
	int fd = paths_get(path, PATHS_RUNTIME, LOCAL_SOCKET);

	if (!fd)
		fd = try_connect(path);
	/* The keyiod that holds the lock may be about to listen, or about to exit. */
	while (start && fd == -ESRCH && clock_ms() < deadline_ms) {
		fd = start_keyiod();
		if (!fd)
			fd = try_connect(path);
		if (fd == -ESRCH)
			poll(NULL, 0, START_RETRY_MS);
	}
	return fd == -ESRCH || fd == -EAGAIN ? -ENOTCONN : fd;
}

static struct call *new_call(enum local_type type, const struct id *audience)
{
	struct call *call = must(calloc(1, sizeof(*call)));

	call->request.type = type;
	call->request.tag = randombytes_random();
	call->request.has_audience = audience != NULL;
	if (audience)
		call->request.audience = *audience;
	return call;
}

static int send_request(int fd, struct call *call)
{
	struct writer writer = writer_of(call->buffer, sizeof(call->buffer));

	local_write_request(&writer, &call->request);
	return send(fd, writer.bytes, writer.size, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -ENOTCONN : 0;
}

static int receive(int fd, void *buffer, size_t capacity, struct reader *reply)
{
	ssize_t size = recv(fd, buffer, capacity, MSG_DONTWAIT);

	if (size <= 0)
		return size < 0 && errno == EAGAIN ? -EAGAIN : -ENOTCONN;
	*reply = reader_of(buffer, (size_t)size);
	return 0;
}

static bool wait_readable(int fd, uint64_t deadline_ms)
{
	struct pollfd waiter = { .fd = fd, .events = POLLIN };
	int ready;

	do {
		uint64_t now_ms = clock_ms();

		ready = poll(&waiter, 1, now_ms < deadline_ms ? (int)(deadline_ms - now_ms) : 0);
	} while (ready < 0 && errno == EINTR);
	return ready > 0;
}

/* Skips heartbeats, and late replies to calls that were given up. */
static int make_call(int fd, struct call *call, int silence_ms)
{
	int err = send_request(fd, call) ? -ENOTCONN : -EINPROGRESS;

	while (err == -EINPROGRESS) {
		if (!wait_readable(fd, clock_ms() + (uint64_t)silence_ms) ||
		    receive(fd, call->buffer, sizeof(call->buffer), &call->reply))
			return -ENOTCONN;
		if (reader_u32(&call->reply) == call->request.tag)
			err = -reader_u8(&call->reply);
	}
	return err;
}

/* The reply holds details_size bytes of details for each key, and then the keys. */
static int call_for_keys(int fd, struct call *call, void *details, size_t details_size,
			 struct key *keys)
{
	size_t count = call->request.count, box_size = crypto_box_SEALBYTES + count * KEY_BYTES;
	uint8_t *secret_key = secret_alloc(crypto_box_SECRETKEYBYTES);
	int err;

	if (!secret_key)
		return -ENOMEM;
	crypto_box_keypair(call->request.reply_key, secret_key);
	secret_wipe_traces();
	err = make_call(fd, call, SILENCE_MS);
	if (!err) {
		const uint8_t *box;

		reader_copy(&call->reply, details, count * details_size);
		box = reader_span(&call->reply, box_size);
		if (reader_finish(&call->reply) ||
		    crypto_box_seal_open((uint8_t *)keys, box, box_size, call->request.reply_key,
					 secret_key))
			err = -EPROTO;
	}
	secret_free(secret_key);
	secret_wipe_traces();
	return err;
}

static struct call *new_key_call(enum local_type type, const struct id *store,
				 const struct id *audience, size_t count)
{
	struct call *call = new_call(type, audience);

	call->request.store = *store;
	call->request.count = count;
	return call;
}

int client_fresh(int fd, const struct id *store, const struct id *audience,
		 struct sealed_key *sealed, struct key *keys, size_t count)
{
	struct call *call;
	int err;

	if (!count || count > CLIENT_KEYS_MAX)
		return count ? -EINVAL : 0;
	call = new_key_call(LOCAL_FRESH, store, audience, count);
	for (size_t i = 0; i < count; i++)
		call->request.sealed[i].id = sealed[i].id;
	err = call_for_keys(fd, call, sealed, sizeof(*sealed), keys);
	free(call);
	return err;
}

int client_unseal(int fd, const struct id *store, const struct sealed_key *sealed, struct key *keys,
		  bool *opened, size_t count)
{
	uint8_t flags[CLIENT_KEYS_MAX] = { 0 };
	struct call *call;
	int err;

	if (!count || count > CLIENT_KEYS_MAX)
		return count ? -EINVAL : 0;
	call = new_key_call(LOCAL_UNSEAL, store, &sealed->audience, count);
	memcpy(call->request.sealed, sealed, count * sizeof(*sealed));
	err = call_for_keys(fd, call, flags, sizeof(*flags), keys);
	for (size_t i = 0; i < count; i++)
		opened[i] = !err && flags[i];
	free(call);
	return err;
}

static int tell(int fd, enum local_type type, const struct id *audience)
{
	struct call *call = new_call(type, audience);
	int err = send_request(fd, call);

	free(call);
	return err;
}

static int ask(int fd, enum local_type type)
{
	struct call *call = new_call(type, NULL);
	int err = make_call(fd, call, SILENCE_MS);

	free(call);
	return err;
}

int client_watch(int fd, const struct id *audience)
{
	return tell(fd, LOCAL_WATCH, audience);
}

int client_next_event(int fd, struct presence_event *event)
{
	uint8_t buffer[EVENT_BYTES];
	struct reader reply;
	int err = receive(fd, buffer, sizeof(buffer), &reply);

	if (err)
		return err;
	reader_u32(&reply);
	reader_u8(&reply);
	event->presence = (enum presence)reader_count(&reply, PRESENCE_SLEEP);
	event->lease_end_ms = reader_u64(&reply);
	return reader_finish(&reply) ? -ENOTCONN : 0;
}

void client_ready_to_sleep(int fd)
{
	tell(fd, LOCAL_READY_TO_SLEEP, NULL);
}

int client_set_manual_lock(int fd, bool locked)
{
	return ask(fd, locked ? LOCAL_LOCK : LOCAL_UNLOCK);
}

int client_reload(int fd)
{
	return ask(fd, LOCAL_RELOAD);
}

char *client_status(int fd)
{
	struct call *call = new_call(LOCAL_STATUS, NULL);
	char *json = NULL;

	if (!make_call(fd, call, STATUS_TIMEOUT_MS))
		json = strndup((const char *)call->reply.at, call->reply.left);
	free(call);
	return json;
}

static int current_presence(struct presence_event *event)
{
	int fd = client_connect(false), err = -ENOTCONN;

	if (fd < 0)
		return fd;
	if (!tell(fd, LOCAL_PRESENCE, NULL) && wait_readable(fd, clock_ms() + STATUS_TIMEOUT_MS))
		err = client_next_event(fd, event);
	close(fd);
	return err;
}

static int say(int exit_code, const char *cause, const char *next_step)
{
	log_error("%s", cause);
	log_hint("%s", next_step);
	return exit_code;
}

static int explain_absence(void)
{
	struct presence_event event;

	if (current_presence(&event))
		return say(EXIT_TOKEN_ABSENT, "keyiod, the link to the token, does not answer",
			   "if it is stopped, continue or end it; then try again");
	if (event.presence == PRESENCE_MANUAL_LOCK)
		return say(EXIT_FAILURE, "this laptop is locked by 'zia lock'",
			   "run 'zia unlock', then try again");
	if (event.presence == PRESENCE_TOKEN_LOCKED)
		return say(EXIT_TOKEN_ABSENT, "the token is locked",
			   "give it its PIN with 'keyd unlock', then try again");
	return say(EXIT_TOKEN_ABSENT, "the token does not answer",
		   "check that it is near, and that 'keyd status' there lists this laptop");
}

int client_explain(int err)
{
	switch (err) {
	case -ENOTCONN:
		return explain_absence();
	case -ENXIO:
		return say(EXIT_FAILURE, "this laptop is not paired with a token",
			   "run 'keyd pair' on the token, then 'zia pair CODE --token HOST:PORT'");
	case -EACCES:
		return say(EXIT_FAILURE, "wrong token: it does not hold the keys of this store",
			   "pair with the token that made the store, or make a token from its "
			   "recovery key with 'keyd init --recover'");
	case -ECHILD:
		return say(EXIT_FAILURE, "keyiod, the link to the token, did not start",
			   "run 'keyiod' by itself to see why");
	default:
		log_error("a request to keyiod failed: %s", strerror(-err));
		return EXIT_FAILURE;
	}
}
