#include "base/socket.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

/* An address holds 107 bytes, so it names the socket through a descriptor of its directory. */
static int open_address(struct sockaddr_un *address, const char *path)
{
	char dir[PATH_MAX];
	const char *slash = strrchr(path, '/');
	int dir_fd;

	snprintf(dir, sizeof(dir), "%s", path);
	dir_fd = open(dirname(dir), O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir_fd < 0)
		return -errno;
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	snprintf(address->sun_path, sizeof(address->sun_path), "/proc/self/fd/%d/%.64s", dir_fd,
		 slash ? slash + 1 : path);
	return dir_fd;
}

static int check_peer(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return -errno;
	return peer.uid == geteuid() ? 0 : -EPERM;
}

static int keep_unless(int fd, int err)
{
	if (!err)
		return fd;
	if (fd >= 0)
		close(fd);
	return err;
}

int socket_listen(const char *path)
{
	struct sockaddr_un address;
	int dir_fd = open_address(&address, path), fd, err = 0;

	if (dir_fd < 0)
		return dir_fd;
	unlink(path);
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) || chmod(path, 0600) ||
	    listen(fd, SOMAXCONN))
		err = -errno;
	close(dir_fd);
	return keep_unless(fd, err);
}

int socket_accept(int listen_fd)
{
	int fd = accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	return keep_unless(fd, fd < 0 ? -errno : check_peer(fd));
}

int socket_connect(const char *path, int timeout_ms)
{
	const struct timeval timeout = { timeout_ms / 1000, (timeout_ms % 1000) * 1000L };
	struct sockaddr_un address;
	int dir_fd = open_address(&address, path), fd, err;

	if (dir_fd < 0)
		return dir_fd;
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)))
		err = -errno;
	else
		err = check_peer(fd);
	close(dir_fd);
	return keep_unless(fd, err);
}
