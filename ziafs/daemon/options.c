#include "ziafs/daemon/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/log.h"

enum {
	/* What can be secured in about two seconds. */
	CACHE_DEFAULT_MIB = 2560,
	CACHE_MAX_MIB = 1 << 24,
};

static const char usage[] =
	"Usage: mount.ziafs STORE MOUNTPOINT [-f] [-o OPTION,...]\n"
	"\n"
	"Mounts an encrypted store. It is open while your token is near.\n"
	"\n"
	"  -f               stay in the foreground\n"
	"  locked=wait      while locked, calls wait (the default)\n"
	"  locked=nonblock  reads and writes with O_NONBLOCK fail with EAGAIN instead\n"
	"  locked=fail      every call fails with ENOKEY instead\n"
	"  cache=MIB        the most plaintext to leave in the page cache\n"
	"  sweep=off        do not overwrite free memory after a lock or an unmount\n"
	"  ro, allow_other and the other options of mount.fuse3(8)\n"
	"\n"
	"Example: mount.ziafs ~/.private ~/Private";

static int choose(const char *name, const char *value, const char *const *choices, const char *all)
{
	for (int i = 0; choices[i]; i++)
		if (!strcasecmp(value, choices[i]))
			return i;
	log_error("the option %s cannot be '%s'", name, value);
	log_hint("give %s", all);
	return -EINVAL;
}

static int parse_cache(struct options *options, const char *value)
{
	char *end;
	unsigned long long mib = strtoull(value, &end, 10);

	if (!isdigit((unsigned char)*value) || *end || !mib || mib > CACHE_MAX_MIB) {
		log_error("the option cache cannot be '%s'", value);
		log_hint("give a number of MiB, such as cache=512");
		return -EINVAL;
	}
	options->cache_bytes = mib << 20;
	return 0;
}

/* Returns 1 for an option that is not ours, and so is left for libfuse. */
static int take_option(void *arg, const char *option, int key, struct fuse_args *rest)
{
	static const char *const policies[] = { "wait", "nonblock", "fail", NULL };
	static const char *const switches[] = { "off", "on", NULL };
	const char *value = option + strcspn(option, "=") + (strchr(option, '=') != NULL);
	struct options *options = arg;
	int result = 1;

	if (!strncmp(option, "locked=", strlen("locked="))) {
		result = choose("locked", value, policies, "wait, nonblock or fail");
		options->policy = result;
	} else if (!strncmp(option, "sweep=", strlen("sweep="))) {
		result = choose("sweep", value, switches, "on or off");
		options->sweep = result;
	} else if (!strncmp(option, "cache=", strlen("cache="))) {
		result = parse_cache(options, value);
	} else {
		return result;
	}
	return result < 0 ? -1 : 0;
}

int options_parse(struct options *options, int argc, char **argv)
{
	static const struct option long_options[] = {
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
	int flag;

	*options = (struct options){
		.sweep = true,
		.cache_bytes = MIN((uint64_t)CACHE_DEFAULT_MIB << 20, memory / 2),
	};
	fuse_opt_add_arg(&options->for_fuse, argv[0]);
	/* mount(8) passes -n, -s and -v on. */
	while ((flag = getopt_long(argc, argv, "o:fhVnsv", long_options, NULL)) != -1) {
		if (flag == 'h' || flag == 'V') {
			puts(flag == 'h' ? usage : "mount.ziafs " ZIA_VERSION);
			return EXIT_SUCCESS;
		}
		if (flag == '?')
			break;
		options->foreground |= flag == 'f';
		if (flag == 'o') {
			fuse_opt_add_arg(&options->for_fuse, "-o");
			fuse_opt_add_arg(&options->for_fuse, optarg);
		}
	}
	if (flag == '?' || argc - optind != 2) {
		log_error("expected a store and a mountpoint");
		log_hint("see 'mount.ziafs --help'");
		return EXIT_USAGE;
	}
	snprintf(options->store, PATH_MAX, "%s", argv[optind]);
	snprintf(options->mountpoint, PATH_MAX, "%s", argv[optind + 1]);
	return fuse_opt_parse(&options->for_fuse, options, NULL, take_option) ? EXIT_USAGE : -1;
}
