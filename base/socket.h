/* Local message sockets (SOCK_SEQPACKET) that join only processes of one user. */
#pragma once

#include "base/util.h"

/*
 * Listens, without blocking, at PATH (of any length), in place of whatever was there: the caller
 * holds a lock that makes it the only server.
 */
MUST_CHECK int socket_listen(const char *path);

/* Returns a connection that does not block, or -EPERM if the peer is another user. */
MUST_CHECK int socket_accept(int listen_fd);

/*
 * Returns a blocking connection on which connecting, sending and receiving give up with -EAGAIN
 * after timeout_ms (0: never). A server of another user gives -EPERM.
 */
MUST_CHECK int socket_connect(const char *path, int timeout_ms);
