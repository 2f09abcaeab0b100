/* Messages for people. Control characters in them are shown as \xNN, so names stay text. */
#pragma once

#include <stdio.h>

/* Writes "program: message" to standard error, or to the system log after log_detach(). */
__attribute__((format(printf, 1, 2))) void log_error(const char *format, ...);
__attribute__((format(printf, 1, 2))) void log_info(const char *format, ...);

/* The next step, after an error. */
__attribute__((format(printf, 1, 2))) void log_hint(const char *format, ...);

/* Writes one line of a command's output. */
__attribute__((format(printf, 1, 2))) void log_print(const char *format, ...);

/*
 * For a daemon that leaves its terminal: points the standard streams at /dev/null and sends
 * messages to the system log and to NAME.log in the state directory, which is kept small.
 */
void log_detach(const char *name);
