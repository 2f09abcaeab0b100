/* The commands of zia. Each gets its own name as argv[0], and returns the exit code. */
#pragma once

int command_pair(int argc, char **argv);
