/* zia pair: the laptop's side of pairing by one-time code. */
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/secret.h"
#include "keyiod/client.h"
#include "keyiod/pairings.h"
#include "proto/pairing.h"
#include "zia/commands.h"

enum {
	ARENA_BYTES = 32 << 10,
	RESEND_MS = 200,
	/* For each of the two steps; the second stays within the time that a token repeats itself.
	 */
	PATIENCE_MS = 4000,
};

static const char usage[] = "zia pair CODE --token HOST:PORT [--name NAME]";

struct attempt {
	struct code code;
	char name[PEER_NAME_MAX + 1];
	struct address address;
	struct paired_token token;
	char path[PATH_MAX];
	struct pairings pairings;
	struct pairing pairing;
	struct datagram out;
	int fd;
};

/* A code that was typed with a space in it comes as two arguments. */
static int parse_code(struct code *code, int count, char **words)
{
	char text[128] = "";
	size_t size = 0;

	for (int i = 0; i < count && size < sizeof(text); i++)
		size += (size_t)snprintf(text + size, sizeof(text) - size, "%s", words[i]);
	if (size < sizeof(text) && !pairing_parse_code(code, text, size))
		return 0;
	log_error("a pairing code has %d digits, and comes from 'keyd pair' on the token",
		  CODE_DIGITS);
	return -EINVAL;
}

static int parse_name(struct attempt *attempt, const char *name)
{
	if (!name) {
		peer_default_name(attempt->name, "laptop");
	} else if (peer_name_is_valid(name)) {
		snprintf(attempt->name, sizeof(attempt->name), "%s", name);
	} else {
		log_error("a name is a letter or digit, then up to %d of those, '.', '_' and '-'",
			  PEER_NAME_MAX - 1);
		return -EINVAL;
	}
	return 0;
}

static int parse_address(struct attempt *attempt, const char *text)
{
	int err = text ? address_parse(&attempt->address, text, 0) : -EINVAL;

	if (!text)
		log_error("give the token's address with --token; 'keyd status' shows its port");
	else if (err)
		log_error("cannot use '%s' as the token's address: %s", text,
			  address_strerror(err));
	else
		address_format(attempt->token.address, &attempt->address);
	return err;
}

static int parse_arguments(struct attempt *attempt, int argc, char **argv)
{
	static const struct option options[] = {
		{ "token", required_argument, NULL, 't' },
		{ "name", required_argument, NULL, 'n' },
		{ 0 },
	};
	const char *address = NULL, *name = NULL;

	for (int letter; (letter = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		if (letter == 't')
			address = optarg;
		else if (letter == 'n')
			name = optarg;
		else
			return -EINVAL;
	}
	if (parse_code(&attempt->code, argc - optind, argv + optind) || parse_name(attempt, name))
		return -EINVAL;
	return parse_address(attempt, address);
}

/* The lock, held until exit, keeps two of these from losing each other's token. */
static int load_pairings(struct attempt *attempt)
{
	char lock[PATH_MAX];
	int err = paths_get(lock, PATHS_STATE, "laptop.lock");

	if (!err)
		err = paths_get(attempt->path, PATHS_STATE, PAIRINGS_FILE);
	if (!err) {
		int fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

		err = or_errno(fd < 0 ? fd : flock(fd, LOCK_EX));
	}
	if (!err)
		return pairings_load(&attempt->pairings, attempt->path);
	log_error("cannot open the directory for this laptop's state: %s", strerror(-err));
	log_hint("set ZIA_HOME to a directory that you can write to");
	return err;
}

static int take_share(struct attempt *attempt, const struct datagram *in)
{
	return pairing_request(&attempt->pairing, in, &attempt->pairings.identity, attempt->name,
			       &attempt->out);
}

static int take_verdict(struct attempt *attempt, const struct datagram *in)
{
	return pairing_finish(&attempt->pairing, in, &attempt->token.peer, attempt->name);
}

/* Sends attempt->out again and again, until something comes that take() does not ignore. */
static int exchange(struct attempt *attempt,
		    int (*take)(struct attempt *attempt, const struct datagram *in))
{
	struct pollfd waiter = { .fd = attempt->fd, .events = POLLIN };
	uint64_t now_ms = clock_ms(), resend_ms = now_ms, end_ms = now_ms + PATIENCE_MS;

	for (; now_ms < end_ms; now_ms = clock_ms()) {
		struct datagram in;
		ssize_t size;
		int err;

		if (now_ms >= resend_ms) {
			if (sendto(attempt->fd, attempt->out.bytes, attempt->out.size, 0,
				   &attempt->address.any, attempt->address.size) < 0)
				return -errno;
			resend_ms = now_ms + RESEND_MS;
		}
		poll(&waiter, 1, (int)(resend_ms - now_ms));
		size = recv(attempt->fd, in.bytes, sizeof(in.bytes), MSG_DONTWAIT);
		in.size = size < 0 ? 0 : (size_t)size;
		err = take(attempt, &in);
		if (err != -EBADMSG)
			return err;
	}
	return -ETIMEDOUT;
}

static int meet_token(struct attempt *attempt)
{
	int err;

	attempt->fd = socket(attempt->address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (attempt->fd < 0)
		return -errno;
	err = pairing_start(&attempt->pairing, &attempt->code, &attempt->out);
	if (!err)
		err = exchange(attempt, take_share);
	if (!err)
		err = exchange(attempt, take_verdict);
	close(attempt->fd);
	return err;
}

static int explain(int err, const char *address)
{
	switch (err) {
	case -EKEYREJECTED:
		log_error("wrong pairing code");
		log_hint("check it and try again; after %d wrong tries, get a new one with 'keyd "
			 "pair'",
			 CODE_TRIES);
		return EXIT_FAILURE;
	case -ENOSPC:
		log_error("the token at %s has no room for another laptop", address);
		log_hint("run 'keyd unbind NAME' there, or free some space; then get a new code");
		return EXIT_FAILURE;
	case -ETIMEDOUT:
		log_error("no token at %s is waiting to be paired", address);
		log_hint("check the address with 'keyd status', and get a new code with 'keyd "
			 "pair': each works once, for %d minutes",
			 CODE_LIFE_MS / 60000);
		return EXIT_TOKEN_ABSENT;
	default:
		log_error("cannot reach the token at %s: %s", address, strerror(-err));
		log_hint("check the address, and that this laptop is on the token's network");
		return EXIT_TOKEN_ABSENT;
	}
}

static int remember_token(struct attempt *attempt)
{
	int err = pairings_add(&attempt->pairings, attempt->path, &attempt->token);

	if (err == -EUSERS) {
		log_error("this laptop already has %d tokens, which is the limit", PAIRINGS_MAX);
		log_hint("remove %s, then pair again with those that you still use", attempt->path);
	} else if (err) {
		log_error("cannot save %s: %s", attempt->path, strerror(-err));
		log_hint("put that right, then pair again with a new code");
	}
	return err;
}

static void tell_keyiod(void)
{
	int fd = client_connect(false);

	if (fd < 0)
		return;
	if (client_reload(fd))
		log_info("keyiod is not answering; it will know this token once it is restarted");
	close(fd);
}

static int pair(struct attempt *attempt, int argc, char **argv)
{
	int err;

	if (parse_arguments(attempt, argc, argv)) {
		log_hint("usage: %s", usage);
		return EXIT_USAGE;
	}
	if (load_pairings(attempt))
		return EXIT_FAILURE;
	err = meet_token(attempt);
	if (err)
		return explain(err, attempt->token.address);
	if (remember_token(attempt))
		return EXIT_FAILURE;
	tell_keyiod();
	log_print("Paired with token '%s' at %s, which knows this laptop as '%s'.",
		  attempt->token.peer.name, attempt->token.address, attempt->name);
	return EXIT_SUCCESS;
}

int command_pair(int argc, char **argv)
{
	struct attempt *attempt;
	int status;

	if (argc == 2 && !strcmp(argv[1], "--help"))
		return printf("Usage: %s\n", usage) < 0;
	if (secret_init(ARENA_BYTES))
		return EXIT_FAILURE;
	attempt = must(secret_alloc(sizeof(*attempt)));
	status = pair(attempt, argc, argv);
	secret_free(attempt);
	secret_wipe_traces();
	return status;
}
