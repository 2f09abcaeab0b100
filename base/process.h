/* What keyd and keyiod make of the state that they inherit. */
#pragma once

#include "base/util.h"

/* Keeps a file from taking the place of a closed standard stream. Writing to one still fails. */
void process_hold_standard_streams(void);

/*
 * Returns a descriptor that becomes readable when a signal asks the process to end, so that it
 * can wipe its keys first. A hang-up that is ignored, as under nohup, stays so.
 */
MUST_CHECK int process_watch_signals(void);
