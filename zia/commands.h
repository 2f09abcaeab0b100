/* The commands of zia. Each gets its own name as argv[0], and returns the exit code. */
#pragma once

int command_pair(int argc, char **argv);
int command_init(int argc, char **argv);
int command_mount(int argc, char **argv);
int command_status(int argc, char **argv);
int command_lock(int argc, char **argv);
int command_unlock(int argc, char **argv);
int command_fsck(int argc, char **argv);
int command_path(int argc, char **argv);
int command_demo(int argc, char **argv);

/* Says how a command is used. Returns the exit code for that. */
int command_misused(const char *name);
