#include "keyd/prompt.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <termios.h>
#include <unistd.h>

#include "base/log.h"
#include "base/secret.h"
#include "proto/recovery.h"

struct input {
	size_t size;
	char text[2048];
};

static const int fatal_signals[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };
static struct termios usual_mode;
static int silenced_fd;

/* Appends a line from a terminal, or all that any other descriptor holds. */
static int read_input(struct input *input, int fd)
{
	bool terminal = isatty(fd);

	while (input->size < sizeof(input->text)) {
		ssize_t got =
			read(fd, input->text + input->size, sizeof(input->text) - input->size);

		if (got <= 0)
			return or_errno((int)got);
		input->size += (size_t)got;
		if (terminal && input->text[input->size - 1] == '\n')
			return 0;
	}
	return -E2BIG;
}

static void restore_echo_and_die(int number)
{
	tcsetattr(silenced_fd, TCSANOW, &usual_mode);
	signal(number, SIG_DFL);
	raise(number);
}

static void on_fatal_signals(void (*handler)(int))
{
	for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
		signal(fatal_signals[i], handler);
}

static int read_unechoed(struct input *input, int fd, const char *question)
{
	struct termios silent;
	int err;

	if (tcgetattr(fd, &usual_mode))
		return -errno;
	silent = usual_mode;
	silent.c_lflag = (silent.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
	silenced_fd = fd;
	on_fatal_signals(restore_echo_and_die);
	tcsetattr(fd, TCSANOW, &silent);
	fputs(question, stderr);
	err = read_input(input, fd);
	tcsetattr(fd, TCSANOW, &usual_mode);
	on_fatal_signals(SIG_DFL);
	return err;
}

static void explain_pin(int err, const char *source)
{
	if (err == -ENODATA || err == -E2BIG) {
		log_error("the PIN from %s is too %s", source, err == -E2BIG ? "long" : "short");
		log_hint("a PIN has %d to %d characters", PIN_MIN, PIN_MAX);
	} else if (err == -EILSEQ) {
		log_error("the PIN from %s is not one line of text", source);
		log_hint("give the PIN and nothing else, in UTF-8");
	} else {
		log_error("cannot read the PIN from %s: %s", source, strerror(-err));
		log_hint("name a readable file with --pin-file, or run this in a terminal");
	}
}

static int read_pin(struct pin *pin, int fd, const char *source, const char *question)
{
	struct input *input = must(secret_alloc(sizeof(*input)));
	int err = isatty(fd) ? read_unechoed(input, fd, question) : read_input(input, fd);

	if (!err)
		err = pin_parse(pin, input->text, input->size);
	if (err)
		explain_pin(err, source);
	secret_free(input);
	return err;
}

static int confirm_pin(const struct pin *pin, int fd)
{
	struct pin *again = must(secret_alloc(sizeof(*again)));
	int err = read_pin(again, fd, "the terminal", "The same PIN again: ");

	if (!err &&
	    (again->size != pin->size || sodium_memcmp(again->text, pin->text, pin->size))) {
		log_error("the two PINs differ");
		log_hint("nothing was changed; try again");
		err = -EINVAL;
	}
	secret_free(again);
	return err;
}

static int get_pin(struct pin *pin, const char *file, bool is_new)
{
	int fd = file ? or_errno(open(file, O_RDONLY | O_CLOEXEC)) : STDIN_FILENO;
	const char *source = file ? file : "standard input";
	int err;

	if (fd < 0) {
		explain_pin(fd, source);
		return fd;
	}
	err = read_pin(pin, fd, isatty(fd) ? "the terminal" : source,
		       is_new ? "Choose a PIN: " : "PIN: ");
	if (!err && is_new && isatty(fd))
		err = confirm_pin(pin, fd);
	if (file)
		close(fd);
	return err;
}

int prompt_pin(struct pin *pin, const char *file)
{
	return get_pin(pin, file, false);
}

int prompt_new_pin(struct pin *pin, const char *file, bool stdin_taken)
{
	if (!file && stdin_taken && !isatty(STDIN_FILENO))
		file = "/dev/tty";
	return get_pin(pin, file, true);
}

static void explain_recovery_key(int err)
{
	if (err == -EBADMSG)
		log_error("the recovery key has a typo: its checksum does not match");
	else if (err == -ENODATA || err == -E2BIG)
		log_error("the recovery key is too %s", err == -E2BIG ? "long" : "short");
	else
		log_error("cannot read the recovery key: %s", strerror(-err));
	log_hint("nothing was changed; check its %d groups of 0-9 and A-F, then try again",
		 RECOVERY_DIGITS / 4);
}

int prompt_recovery_key(struct key *secret)
{
	struct input *input = must(secret_alloc(sizeof(*input)));
	bool terminal = isatty(STDIN_FILENO);
	size_t before;
	int err;

	if (terminal)
		fputs("Recovery key: ", stderr);
	/* A key may be typed over several lines. An empty one gives up. */
	do {
		before = input->size;
		err = read_input(input, STDIN_FILENO);
		if (!err)
			err = recovery_parse(secret, input->text, input->size);
	} while (terminal && err == -ENODATA && input->size > before + 1);
	if (err)
		explain_recovery_key(err);
	secret_free(input);
	return err;
}
