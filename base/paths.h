/* Where one device keeps its things: the XDG directories, or all under $ZIA_HOME. */
#pragma once

#include <limits.h>

#include "base/util.h"

enum paths_kind {
	PATHS_STATE,   /* $ZIA_HOME/state,  or $XDG_STATE_HOME/zia */
	PATHS_CONFIG,  /* $ZIA_HOME/config, or $XDG_CONFIG_HOME/zia */
	PATHS_RUNTIME, /* $ZIA_HOME/run,    or $XDG_RUNTIME_DIR/zia, else "run" in the state */
};

/* Each mount tells its status at the runtime socket named by this and its process id. */
#define PATHS_MOUNT_SOCKET "mount."

/* The absolute path of NAME in that directory, which is made (mode 0700) if it is missing. */
MUST_CHECK int paths_get(char path[PATH_MAX], enum paths_kind kind, const char *name);

/* For execvp(): the program of that name beside this one, or else the bare name. */
void paths_program(char path[PATH_MAX], const char *name);
