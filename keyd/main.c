/* keyd: the token. */
#include <getopt.h>
#include <signal.h>

#include "base/log.h"
#include "base/process.h"
#include "base/secret.h"
#include "keyd/commands.h"

enum {
	/* Android lets a process lock no more than this. */
	ARENA_BYTES = 64 << 10,
};

static const struct option long_options[] = {
	{ "pin-file", required_argument, NULL, 'p' }, { "listen", required_argument, NULL, 'l' },
	{ "recover", no_argument, NULL, 'r' },	      { "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'v' },	      { 0 },
};

static const struct command {
	const char *name, *arguments, *summary;
	const char *options; /* the letters of those that it takes */
	bool takes_name;
	int (*run)(const struct home *home, const struct options *options);
} commands[] = {
	{ "init", "[--recover] [--pin-file F]", "make a token, new or from a recovery key", "pr",
	  false, command_init },
	{ "run", "[--listen HOST:PORT] [--pin-file F]", "serve; with no PIN, start locked", "pl",
	  false, command_run },
	{ "pair", "", "print a one-time code for 'zia pair'", "", false, command_pair },
	{ "status", "", "show the state, address and laptops", "", false, command_status },
	{ "unlock", "[--pin-file F]", "give the running token its PIN", "p", false,
	  command_unlock },
	{ "lock", "", "wipe the keys; laptops lock at once", "", false, command_lock },
	{ "unbind", "NAME", "stop answering a laptop", "", true, command_unbind },
};

static int show_help(void)
{
	puts("Usage: keyd COMMAND\n");
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		printf("  %-7s %-36s %s\n", commands[i].name, commands[i].arguments,
		       commands[i].summary);
	return EXIT_SUCCESS;
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (!strcmp(name, commands[i].name))
			return &commands[i];
	log_error("there is no command '%s'", name);
	return NULL;
}

static int point_to_help(void)
{
	log_hint("'keyd --help' lists the commands and their options");
	return EXIT_USAGE;
}

static int run(const struct command *command, const struct options *options)
{
	static struct home home;
	int status;

	process_hold_standard_streams();
	signal(SIGPIPE, SIG_IGN);
	if (secret_init(ARENA_BYTES))
		return EXIT_FAILURE;
	status = home_open(&home) ? EXIT_FAILURE : command->run(&home, options);
	secret_wipe_arena();
	secret_wipe_traces();
	return status;
}

int main(int argc, char **argv)
{
	char given[COUNT_OF(long_options)] = "";
	const struct command *command;
	struct options options = { 0 };

	for (int letter; (letter = getopt_long(argc, argv, "h", long_options, NULL)) != -1;) {
		if (letter == 'p')
			options.pin_file = optarg;
		else if (letter == 'l')
			options.listen = optarg;
		else if (letter == 'r')
			options.recover = true;
		else if (letter == 'v')
			return puts("keyd " ZIA_VERSION) < 0;
		else
			return letter == 'h' ? show_help() : point_to_help();
		if (!strchr(given, letter))
			given[strlen(given)] = (char)letter;
	}
	if (optind < argc && !strcmp(argv[optind], "help"))
		return show_help();
	command = find_command(optind < argc ? argv[optind++] : "status");
	if (!command)
		return point_to_help();
	if (given[strspn(given, command->options)] || argc - optind != command->takes_name) {
		log_error("usage: keyd %s %s", command->name, command->arguments);
		return EXIT_USAGE;
	}
	options.name = argv[optind];
	return run(command, &options);
}
