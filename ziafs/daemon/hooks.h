/* The user's own programs, run on each departure and return. */
#pragma once

/* Starts each executable in the hooks directory as HOOK EVENT MOUNTPOINT REASON. */
void hooks_run(const char *event, const char *mountpoint, const char *reason);
