/* The commands of docs/repair.md. */
#include <getopt.h>
#include <string.h>

#include "base/secret.h"
#include "fsck/fsck.h"
#include "fsck/translate.h"
#include "zia/commands.h"
#include "zia/mounts.h"
#include "ziafs/keys/direct.h"

/*
 * Reads a command's one option, and leaves optind at the first operand. With "+" for order, options
 * end there.
 */
static bool parse(int argc, char **argv, const char *order, const char *name, int *is_set)
{
	const struct option options[] = { { name, no_argument, is_set, true }, { 0 } };
	int result;

	opterr = 0;
	do
		result = getopt_long(argc, argv, order, options, NULL);
	while (!result);
	return result == -1;
}

int command_fsck(int argc, char **argv)
{
	int repair = false;

	if (!parse(argc, argv, "", "repair", &repair) || argc - optind != 1)
		return command_misused(argv[0]);
	return secret_init(DIRECT_ARENA_BYTES) ? EXIT_FAILURE : fsck_run(argv[optind], repair);
}

/* What follows top in a path, or NULL if the path is not below it. */
static const char *below(const char *top, const char *path)
{
	size_t length = strlen(top);

	while (length && top[length - 1] == '/')
		length--;
	return length && !strncmp(path, top, length) && (!path[length] || path[length] == '/')
		       ? path + length
		       : NULL;
}

/* People paste whole paths: stored ones with the store in front, plain ones with the mountpoint. */
static const char *from_top(const char *path, const char *store, json_t *mounts)
{
	const char *rest = mounts ? NULL : below(store, path);

	for (size_t i = 0; !rest && i < json_array_size(mounts); i++)
		rest = below(mounts_text(json_array_get(mounts, i), "mountpoint"), path);
	return rest ? rest : path;
}

int command_path(int argc, char **argv)
{
	int to_plain = false, code, err;
	struct store store;
	json_t *mounts;

	/* A stored name may begin with a dash. */
	if (!parse(argc, argv, "+", "plain", &to_plain) || argc - optind < 2)
		return command_misused(argv[0]);
	if (secret_init(DIRECT_ARENA_BYTES) || direct_open(&store, argv[optind], false))
		return EXIT_FAILURE;
	err = direct_unlock(&store);
	code = err ? direct_explain(err) : EXIT_SUCCESS;
	mounts = to_plain ? NULL : mounts_ask();
	for (int i = optind + 1; !err && code != EXIT_TOKEN_ABSENT && i < argc; i++) {
		int result =
			translate_path(&store, from_top(argv[i], argv[optind], mounts), to_plain);

		code = result ? result : code;
	}
	json_decref(mounts);
	direct_end();
	return code;
}
