/* The directory to mount on. */
#pragma once

#include "ziafs/daemon/options.h"

/*
 * Makes both paths absolute, and clears away a mount whose server died. On failure it has logged
 * the cause and the next step.
 */
MUST_CHECK int mountpoint_prepare(struct options *options);

/* Unmounts at once, even if files are open. */
void mountpoint_detach(char *path);
