#include "keyd/home.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"

int home_open(struct home *home)
{
	int err = paths_get(home->path, PATHS_STATE, "");

	if (!err)
		err = paths_get(home->socket, PATHS_STATE, "keyd.socket");
	home->fd = err ? err : or_errno(open(home->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	if (home->fd >= 0)
		return 0;
	log_error("cannot open the directory for the token's files: %s", strerror(-home->fd));
	log_hint("set ZIA_HOME to a directory that you can write to");
	return home->fd;
}

bool home_has_token(const struct home *home)
{
	return !faccessat(home->fd, VAULT_FILE, F_OK, 0) || errno != ENOENT;
}

int home_claim(const struct home *home)
{
	int fd = openat(home->fd, "keyd.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	int err = or_errno(fd < 0 ? fd : flock(fd, LOCK_EX | LOCK_NB));

	if (err == -EWOULDBLOCK) {
		log_error("another keyd is using %s", home->path);
		log_hint("see 'keyd status', or stop that one first");
	} else if (err) {
		log_error("cannot lock %skeyd.lock: %s", home->path, strerror(-err));
		log_hint("check that the directory is yours, and writable");
	}
	return err;
}

static int explain_file(const struct home *home, const char *name, int err, const char *next_step)
{
	if (err == -EBADMSG || err == -EFBIG) {
		log_error("%s%s is damaged, or is from a newer version", home->path, name);
		log_hint("%s", next_step);
	} else if (err) {
		log_error("cannot read %s%s: %s", home->path, name, strerror(-err));
	}
	return err;
}

int home_load_vault(const struct home *home, struct locked_vault *locked)
{
	int err = vault_load(locked, home->fd);

	if (err != -ENOENT)
		return explain_file(home, VAULT_FILE, err,
				    "move it away, then run 'keyd init --recover'");
	log_error("there is no token in %s", home->path);
	log_hint("make one with 'keyd init', or from a recovery key with 'keyd init --recover'");
	return err;
}

int home_load_bindings(const struct home *home, struct bindings *bindings)
{
	return explain_file(home, BINDINGS_FILE, bindings_load(bindings, home->fd),
			    "move it away, then pair each laptop again");
}
