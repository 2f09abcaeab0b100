/* keyiod's sockets, and the loop that serves them. */
#pragma once

#include <sys/stat.h>

#include "keyiod/callers.h"
#include "keyiod/logind.h"

struct server {
	struct callers callers;
	struct logind logind;
	int signal_fd, listen_fd;
	char socket_path[PATH_MAX];
	struct stat socket_file;
};

/*
 * Returns -EWOULDBLOCK if another keyiod has this home. For any other failure it has logged the
 * cause and the next step.
 */
MUST_CHECK int server_open(struct server *server);

/* Serves until a signal ends it, or its socket is removed. */
void server_run(struct server *server);
