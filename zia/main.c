#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/util.h"
#include "zia/commands.h"

static const struct command {
	const char *name, *arguments, *summary;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "pair", "CODE --token HOST:PORT", "pair this laptop with a token", command_pair },
	{ "help", "", "show this", NULL },
};

static int show_help(void)
{
	puts("Usage: zia COMMAND\n");
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		printf("  %-7s %-32s %s\n", commands[i].name, commands[i].arguments,
		       commands[i].summary);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return show_help();
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (commands[i].run && !strcmp(argv[1], commands[i].name))
			return commands[i].run(argc - 1, argv + 1);
	log_error("there is no command '%s'", argv[1]);
	return EXIT_USAGE;
}
