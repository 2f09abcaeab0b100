#include "ziafs/daemon/mountpoint.h"

#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"

void mountpoint_detach(char *path)
{
	char *const argv[] = { "fusermount3", "-uzq", "--", path, NULL };
	pid_t pid;

	if (!posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ))
		waitpid(pid, NULL, 0);
}

static bool is_dead_mount(const char *path)
{
	struct statfs unused;

	return statfs(path, &unused) && (errno == ENOTCONN || errno == ECONNABORTED);
}

static int make_absolute(char path[PATH_MAX])
{
	char absolute[PATH_MAX];
	struct stat st;

	if (!realpath(path, absolute) || stat(absolute, &st))
		return -errno;
	memcpy(path, absolute, PATH_MAX);
	return S_ISDIR(st.st_mode) ? 0 : -ENOTDIR;
}

int mountpoint_prepare(struct options *options)
{
	size_t length = strlen(options->mountpoint);
	int err;

	while (length > 1 && options->mountpoint[length - 1] == '/')
		options->mountpoint[--length] = '\0';
	if (is_dead_mount(options->mountpoint))
		mountpoint_detach(options->mountpoint);
	err = make_absolute(options->mountpoint);
	if (err) {
		log_error("cannot mount on '%s': %s", options->mountpoint, strerror(-err));
		log_hint("make an empty directory to mount on");
		return err;
	}
	err = make_absolute(options->store);
	length = strlen(options->store);
	if (!err && !strncmp(options->mountpoint, options->store, length) &&
	    (options->mountpoint[length] == '/' || !options->mountpoint[length])) {
		log_error("the mountpoint '%s' is within the store", options->mountpoint);
		log_hint("make a directory to mount on elsewhere");
		return -EINVAL;
	}
	return 0;
}
