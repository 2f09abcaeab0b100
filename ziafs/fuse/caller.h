/* The thread behind a waiting request. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum caller_signal {
	CALLER_UNDISTURBED, /* such as by SIGCHLD or a timer, which must not fail a call */
	CALLER_ASKED_TO_END,
	CALLER_DYING,
};

enum caller_signal caller_signal(pid_t thread);

/* Whether its READ of that inode may be for a page fault. */
bool caller_may_be_faulting(pid_t thread, uint64_t ino);

/* Sends it SIGSTOP, until caller_continue_all(). Returns false if that is not allowed. */
bool caller_stop(pid_t thread);
void caller_continue_all(void);
