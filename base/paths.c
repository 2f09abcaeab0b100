#include "base/paths.h"

#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
	const char *in_zia_home, *variable, *in_home;
} places[] = {
	[PATHS_STATE] = { "state", "XDG_STATE_HOME", ".local/state/zia" },
	[PATHS_CONFIG] = { "config", "XDG_CONFIG_HOME", ".config/zia" },
	[PATHS_RUNTIME] = { "run", "XDG_RUNTIME_DIR", ".local/state/zia/run" },
};

static int join(char path[PATH_MAX], const char *dir, const char *name)
{
	return snprintf(path, PATH_MAX, "%s/%s", dir, name) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static int locate(char dir[PATH_MAX], enum paths_kind kind)
{
	const char *base = getenv("ZIA_HOME");
	const struct passwd *user;

	if (base && *base)
		return join(dir, base, places[kind].in_zia_home);
	base = getenv(places[kind].variable);
	if (base && *base == '/')
		return join(dir, base, "zia");
	base = getenv("HOME");
	if (base && *base)
		return join(dir, base, places[kind].in_home);
	user = getpwuid(getuid());
	return user ? join(dir, user->pw_dir, places[kind].in_home) : -ENOENT;
}

static int make_dirs(char *dir)
{
	char *slash = strrchr(dir, '/');
	int err = or_errno(mkdir(dir, 0700));

	if (err == -ENOENT && slash && slash != dir) {
		*slash = '\0';
		err = make_dirs(dir);
		*slash = '/';
		if (!err)
			err = or_errno(mkdir(dir, 0700));
	}
	return err == -EEXIST ? 0 : err;
}

int paths_get(char path[PATH_MAX], enum paths_kind kind, const char *name)
{
	char dir[PATH_MAX], absolute[PATH_MAX];
	int err = locate(dir, kind);

	if (!err)
		err = make_dirs(dir);
	if (err)
		return err;
	return realpath(dir, absolute) ? join(path, absolute, name) : -errno;
}

void paths_program(char path[PATH_MAX], const char *name)
{
	char self[PATH_MAX];

	if (!realpath("/proc/self/exe", self) || join(path, dirname(self), name) ||
	    access(path, X_OK))
		snprintf(path, PATH_MAX, "%s", name);
}
