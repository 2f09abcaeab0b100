#include "ziafs/daemon/hooks.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"

/* Not hidden files, and not an editor's backups. */
static int is_hook(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && entry->d_name[strlen(entry->d_name) - 1] != '~';
}

static void start_all(const char *event, const char *mountpoint, const char *reason)
{
	char folder[PATH_MAX], path[PATH_MAX + NAME_MAX + 2];
	struct dirent **entries;
	int count = paths_get(folder, PATHS_CONFIG, "hooks")
			    ? 0
			    : scandir(folder, &entries, is_hook, alphasort);

	for (int i = 0; i < count; i++) {
		struct stat st;

		snprintf(path, sizeof(path), "%s/%s", folder, entries[i]->d_name);
		if (fork())
			continue;
		if (!stat(path, &st) && S_ISREG(st.st_mode) && (st.st_mode & S_IXUSR)) {
			execl(path, path, event, mountpoint, reason, (char *)NULL);
			log_error("cannot run the hook '%s': %s", path, strerror(errno));
		}
		_exit(EXIT_FAILURE);
	}
}

void hooks_run(const char *event, const char *mountpoint, const char *reason)
{
	pid_t child = fork();
	sigset_t none;

	if (child > 0)
		waitpid(child, NULL, 0);
	if (child)
		return;
	/* A grandchild does the rest, since even finding the hooks may wait for the locked mount.
	 */
	if (!fork()) {
		close_range(STDERR_FILENO + 1, STDERR_FILENO + 2, 0);
		setsid();
		umask(S_IWGRP | S_IWOTH);
		signal(SIGPIPE, SIG_DFL);
		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		start_all(event, mountpoint, reason);
	}
	_exit(EXIT_SUCCESS);
}
