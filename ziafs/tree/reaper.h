/*
 * Closes deleted files. The last close is what frees a file's blocks, and it can wait for the
 * disk, so several run side by side and behind the caller.
 */
#pragma once

/* It closes at once when the disk is nearly full, since the next write may need the room. */
void reaper_close(int fd);

/* Returns once the space of everything handed over so far is free. */
void reaper_wait(void);
