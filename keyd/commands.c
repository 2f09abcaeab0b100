/* What these take from the secret arena stays there until main() wipes it. */
#include "keyd/commands.h"

#include <unistd.h>

#include "base/log.h"
#include "base/secret.h"
#include "base/socket.h"
#include "keyd/control.h"
#include "keyd/prompt.h"
#include "keyd/server.h"
#include "proto/recovery.h"

enum {
	CALL_TIMEOUT_MS = 3000,
};

static int refuse_to_overwrite(const struct home *home)
{
	if (!home_has_token(home))
		return 0;
	log_error("there is already a token in %s", home->path);
	log_hint("it was left as it is; to replace it, move %s away first", VAULT_FILE);
	return -EEXIST;
}

/* A token whose recovery key nobody has seen must not be used, so it is taken back. */
static int show_recovery_key(const struct home *home, const char *text)
{
	if (dprintf(STDOUT_FILENO, "%s\n", text) < 0) {
		log_error("cannot print the recovery key, so no token was made: %s",
			  strerror(errno));
		unlinkat(home->fd, VAULT_FILE, 0);
		return EXIT_FAILURE;
	}
	log_info("write the recovery key on paper: it is not shown again, and it alone opens your "
		 "files if this token is lost");
	return EXIT_SUCCESS;
}

int command_init(const struct home *home, const struct options *options)
{
	struct key *secret = must(secret_alloc(sizeof(*secret)));
	struct pin *pin = must(secret_alloc(sizeof(*pin)));
	char *text = must(secret_alloc(RECOVERY_TEXT_BYTES));
	int err;

	/* The first look gives the better message; only the second is safe from a race. */
	if (refuse_to_overwrite(home) || home_claim(home) || refuse_to_overwrite(home))
		return EXIT_FAILURE;
	if (!options->recover)
		recovery_generate(secret, text);
	else if (prompt_recovery_key(secret))
		return EXIT_FAILURE;
	if (prompt_new_pin(pin, options->pin_file, options->recover))
		return EXIT_FAILURE;

	/* Laptops that knew an earlier token here would not recognise this one. */
	unlinkat(home->fd, BINDINGS_FILE, 0);
	err = vault_create(home->fd, secret, pin);
	if (err) {
		log_error("cannot make the token in %s: %s", home->path, strerror(-err));
		return EXIT_FAILURE;
	}
	if (!options->recover)
		return show_recovery_key(home, text);
	log_info("the token is recovered; start it with 'keyd run', and pair each laptop again");
	return EXIT_SUCCESS;
}

static int get_stretched_pin(struct key *key, const struct locked_vault *locked, const char *file)
{
	struct pin *pin = must(secret_alloc(sizeof(*pin)));
	int err = prompt_pin(pin, file);

	if (!err) {
		err = vault_stretch_pin(key, locked, pin);
		if (err)
			log_error("checking the PIN needs %u MiB of free memory",
				  locked->memory_kib >> 10);
	}
	secret_free(pin);
	return err;
}

static void explain_unlock(int err)
{
	if (err == -EKEYREJECTED) {
		log_error("wrong PIN");
		log_hint("try again with 'keyd unlock'; if the PIN is lost, see 'keyd init "
			 "--recover'");
	} else {
		log_error("cannot unlock the token: %s", strerror(-err));
	}
}

/* A wrong PIN leaves the token serving, locked, so that 'keyd unlock' can put it right. */
static int try_pin_file(struct token *token, const struct locked_vault *locked, const char *file)
{
	struct key *key = must(secret_alloc(sizeof(*key)));
	int err = get_stretched_pin(key, locked, file);
	int unlock_err = err ? 0 : token_unlock(token, key);

	if (unlock_err)
		explain_unlock(unlock_err);
	secret_free(key);
	return err;
}

int command_run(const struct home *home, const struct options *options)
{
	struct token *token = must(secret_alloc(sizeof(*token)));
	struct locked_vault locked;

	token->state_fd = home->fd;
	peer_default_name(token->name, "token");
	if (home_load_vault(home, &locked) || home_claim(home) ||
	    home_load_bindings(home, &token->bindings) ||
	    (options->pin_file && try_pin_file(token, &locked, options->pin_file)) ||
	    server_run(token, options->listen, home->socket))
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

/*
 * Sends a command to the running keyd, and prints the text of its reply. Returns -ENOTCONN if
 * none is running, and -ETIMEDOUT if it is silent.
 */
static int call(const struct home *home, enum control_command command, const void *argument,
		size_t size)
{
	char *buffer = must(secret_alloc(CONTROL_BYTES + 1));
	struct writer request = writer_of(buffer, CONTROL_BYTES);
	int fd = socket_connect(home->socket, CALL_TIMEOUT_MS), err = -ETIMEDOUT;
	ssize_t got = -1;

	writer_u8(&request, command);
	writer_copy(&request, argument, size);
	if (fd < 0)
		err = fd == -ENOENT || fd == -ECONNREFUSED ? -ENOTCONN : fd;
	else if (send(fd, buffer, request.size, MSG_NOSIGNAL) > 0)
		got = recv(fd, buffer, CONTROL_BYTES, 0);
	if (got > 0) {
		err = -(uint8_t)buffer[0];
		fwrite(buffer + 1, 1, (size_t)got - 1, stdout);
		fflush(stdout);
	}
	if (fd >= 0)
		close(fd);
	secret_free(buffer);
	return err;
}

static int exit_code(const struct home *home, int err)
{
	if (!err)
		return EXIT_SUCCESS;
	if (err == -ENOTCONN) {
		log_error("keyd is not running");
		log_hint("%s", home_has_token(home)
				       ? "start it with 'keyd run'"
				       : "make a token with 'keyd init', then 'keyd run'");
	} else {
		log_error("the running keyd did not answer: %s", strerror(-err));
		log_hint("check that it is not stopped, or restart it");
	}
	return EXIT_TOKEN_ABSENT;
}

int command_status(const struct home *home, const struct options *options)
{
	(void)options;
	return exit_code(home, call(home, CONTROL_STATUS, "", 0));
}

int command_lock(const struct home *home, const struct options *options)
{
	(void)options;
	return exit_code(home, call(home, CONTROL_LOCK, "", 0));
}

int command_pair(const struct home *home, const struct options *options)
{
	int err = call(home, CONTROL_PAIR, "", 0);

	(void)options;
	if (err == -ENOKEY) {
		log_error("the token is locked");
		log_hint("run 'keyd unlock' first");
		return EXIT_FAILURE;
	}
	if (!err)
		log_info("on the laptop, within %d minutes: zia pair CODE --token HOST:PORT",
			 CODE_LIFE_MS / 60000);
	return exit_code(home, err);
}

static bool is_unreachable(int err)
{
	return err == -ENOTCONN || err == -ETIMEDOUT;
}

int command_unlock(const struct home *home, const struct options *options)
{
	struct key *key = must(secret_alloc(sizeof(*key)));
	struct locked_vault locked;
	int err;

	if (home_load_vault(home, &locked) || get_stretched_pin(key, &locked, options->pin_file))
		return EXIT_FAILURE;
	err = call(home, CONTROL_UNLOCK, key, sizeof(*key));
	if (!err || is_unreachable(err))
		return exit_code(home, err);
	explain_unlock(err);
	return EXIT_FAILURE;
}

static int unbind_running(const struct home *home, const char *name)
{
	uint8_t bytes[1 + PEER_NAME_MAX];
	struct writer argument = writer_of(bytes, sizeof(bytes));

	if (!peer_name_is_valid(name))
		return -ESRCH;
	peer_write_name(&argument, name);
	return call(home, CONTROL_UNBIND, bytes, argument.size);
}

int command_unbind(const struct home *home, const struct options *options)
{
	struct bindings *bindings = must(secret_alloc(sizeof(*bindings)));
	int result = unbind_running(home, options->name);

	if (result == -ENOTCONN) {
		if (home_claim(home) || home_load_bindings(home, bindings))
			return EXIT_FAILURE;
		result = bindings_remove(bindings, home->fd, options->name);
	}
	if (result >= 0)
		return EXIT_SUCCESS;
	if (is_unreachable(result))
		return exit_code(home, result);
	if (result == -ESRCH) {
		log_error("no laptop named '%s' is bound to this token", options->name);
		log_hint("'keyd status' lists those that are");
	} else {
		log_error("'%s' is still bound: cannot save %s%s: %s", options->name, home->path,
			  BINDINGS_FILE, strerror(-result));
		log_hint("'keyd lock' shuts out every laptop until that is put right");
	}
	return EXIT_FAILURE;
}
