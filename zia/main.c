#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "zia/commands.h"

static const struct command {
	const char *name, *arguments, *summary;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "pair", "CODE --token HOST:PORT", "pair this laptop with a token", command_pair },
	{ "init", "STORE", "make an empty encrypted store", command_init },
	{ "mount", "STORE MOUNTPOINT [-o ...]", "mount it", command_mount },
	{ "status", "[--json] [MOUNTPOINT]", "show tokens and mounts (the default)",
	  command_status },
	{ "lock", "", "lock every mount, token near or not", command_lock },
	{ "unlock", "", "lift that lock", command_unlock },
	{ "fsck", "STORE [--repair]", "check a store, or repair it", command_fsck },
	{ "path", "[--plain] STORE PATH...", "map plain paths to stored ones, or back",
	  command_path },
	{ "demo", "", "show it all with a throwaway token", command_demo },
};

static const struct command *find(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (!strcmp(name, commands[i].name))
			return &commands[i];
	return NULL;
}

static int show_help(const struct command *only)
{
	puts("Usage:");
	for (const struct command *each = commands; each < commands + COUNT_OF(commands); each++)
		if (!only || each == only)
			printf("  zia %-6s %-26s %s\n", each->name, each->arguments, each->summary);
	return EXIT_SUCCESS;
}

int command_misused(const char *name)
{
	log_error("wrong arguments for '%s'", name);
	log_hint("use: zia %s %s", name, find(name)->arguments);
	return EXIT_USAGE;
}

int command_mount(int argc, char **argv)
{
	char program[PATH_MAX];

	paths_program(program, "mount.ziafs");
	argv[0] = program;
	execvp(program, argv);
	log_error("cannot run mount.ziafs: %s", strerror(errno));
	log_hint("install it beside zia, or on PATH");
	return EXIT_FAILURE;
}

static bool asks_for_help(const char *argument)
{
	return !strcmp(argument, "--help") || !strcmp(argument, "-h");
}

int main(int argc, char **argv)
{
	const struct command *command = argc < 2 ? NULL : find(argv[1]);

	if (argc < 2)
		return command_status(1, (char *[]){ "status", NULL });
	if (asks_for_help(argv[1]) || !strcmp(argv[1], "help"))
		return show_help(NULL);
	if (!strcmp(argv[1], "--version"))
		return puts("zia " ZIA_VERSION) < 0;
	if (!command) {
		log_error("there is no command '%s'", argv[1]);
		log_hint("'zia --help' lists them");
		return EXIT_USAGE;
	}
	if (argc == 3 && asks_for_help(argv[2]) && command->run != command_mount)
		return show_help(command);
	return command->run(argc - 1, argv + 1);
}
