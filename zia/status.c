#include <getopt.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "keyiod/client.h"
#include "zia/commands.h"
#include "zia/mounts.h"

static long long number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static double mib(const json_t *object, const char *key)
{
	return (double)number(object, key) / (1 << 20);
}

static void show_token(const json_t *token)
{
	const json_t *round_trip = json_object_get(token, "round_trip_ms");

	log_print("token: %s", mounts_text(token, "name"));
	log_print("  address: %s", mounts_text(token, "address"));
	log_print("  state: %s", mounts_text(token, "state"));
	if (json_is_number(round_trip))
		log_print("  round trip: %.1f ms", json_number_value(round_trip));
}

static void show_mount(const json_t *mount)
{
	const json_t *sweep = json_object_get(mount, "sweep");

	log_print("mount: %s", mounts_text(mount, "mountpoint"));
	log_print("  store: %s", mounts_text(mount, "store"));
	log_print("  state: %s (%s)", mounts_text(mount, "state"), mounts_text(mount, "reason"));
	log_print("  cache: %.1f MiB plain, %.1f MiB encrypted, %lld keys",
		  mib(mount, "cached_bytes"), mib(mount, "sealed_bytes"), number(mount, "keys"));
	if (number(mount, "waiting"))
		log_print("  waiting calls: %lld", number(mount, "waiting"));
	if (number(mount, "unwritten_files"))
		log_print("  files with changes that the disk has not taken: %lld",
			  number(mount, "unwritten_files"));
	if (strcmp(mounts_text(sweep, "state"), "idle") != 0)
		log_print("  sweep of free memory: %s, %.0f MiB", mounts_text(sweep, "state"),
			  mib(sweep, "bytes"));
}

static void show_all(const json_t *status)
{
	const json_t *tokens = json_object_get(status, "tokens"), *each;
	size_t index;

	if (!json_is_true(json_object_get(status, "keyiod")))
		log_print("keyiod is not running or does not answer; 'zia unlock' starts it");
	else if (!json_array_size(tokens))
		log_print("This laptop is paired with no token; see 'zia pair --help'");
	if (json_is_true(json_object_get(status, "manual_lock")))
		log_print("Locked by hand, until 'zia unlock'");
	json_array_foreach(tokens, index, each)
		show_token(each);
	json_array_foreach(json_object_get(status, "mounts"), index, each)
		show_mount(each);
}

static json_t *ask_everyone(json_t *mounts)
{
	int fd = client_connect(false);
	char *text = fd < 0 ? NULL : client_status(fd);
	json_t *status = text ? json_loads(text, 0, NULL) : NULL;

	free(text);
	if (fd >= 0)
		close(fd);
	if (status)
		json_object_set_new(status, "keyiod", json_true());
	else
		status = json_pack("{sn s[] sb}", "manual_lock", "tokens", "keyiod", false);
	json_object_set(status, "mounts", mounts);
	return status;
}

int command_status(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, { 0 } };
	json_t *mounts, *status;
	bool as_json = false;
	int flag;

	while ((flag = getopt_long(argc, argv, "", options, NULL)) == 'j')
		as_json = true;
	if (flag != -1 || argc - optind > 1)
		return command_misused(argv[0]);
	mounts = mounts_ask();
	status = argv[optind] ? json_incref(mounts_find(mounts, argv[optind]))
			      : ask_everyone(mounts);
	json_decref(mounts);
	if (!status) {
		log_error("no ZIA mount of yours answers for '%s'", argv[optind]);
		log_hint("'zia status' lists the mounts, and 'zia mount' makes one");
		return EXIT_FAILURE;
	}
	if (as_json) {
		json_dumpf(status, stdout, JSON_ENSURE_ASCII);
		putchar('\n');
	} else if (argv[optind]) {
		show_mount(status);
	} else {
		show_all(status);
	}
	json_decref(status);
	return EXIT_SUCCESS;
}
