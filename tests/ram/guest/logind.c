/*
 * The part of logind that puts a machine to sleep, on the system bus. SIGUSR1 closes the lid: it
 * announces sleep, waits up to logind's 5 s for the delay locks to be let go, runs the command
 * that is its argument, announces the resume and exits with the command's status.
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#define NAME "org.freedesktop.login1"
#define PATH "/org/freedesktop/login1"
#define MANAGER NAME ".Manager"

enum {
	DELAY_MAX_MS = 5000,
};

static volatile sig_atomic_t lid_closed;
static int locks[2];

static void close_lid(int number)
{
	lid_closed = number;
}

/* Every lock is a copy of one end of a pipe, so the other end hangs up when all are closed. */
static int inhibit(sd_bus_message *call, void *data, sd_bus_error *error)
{
	const char *what, *who, *why, *mode;

	(void)data;
	if (sd_bus_message_read(call, "ssss", &what, &who, &why, &mode) < 0 ||
	    strcmp(what, "sleep") != 0 || strcmp(mode, "delay") != 0)
		return sd_bus_error_set(error, SD_BUS_ERROR_INVALID_ARGS, "not a delay of sleep");
	puts("inhibited");
	return sd_bus_reply_method_return(call, "h", locks[1]);
}

static void announce(sd_bus *bus, int sleeping)
{
	if (sd_bus_emit_signal(bus, PATH, MANAGER, "PrepareForSleep", "b", sleeping) < 0 ||
	    sd_bus_flush(bus) < 0)
		errx(1, "cannot send PrepareForSleep");
}

static int run(char **command)
{
	int status;

	if (!fork()) {
		execvp(command[0], command);
		err(1, "%s", command[0]);
	}
	return wait(&status) < 0 || status;
}

int main(int argc, char **argv)
{
	static const sd_bus_vtable manager[] = {
		SD_BUS_VTABLE_START(0),
		SD_BUS_METHOD("Inhibit", "ssss", "h", inhibit, SD_BUS_VTABLE_UNPRIVILEGED),
		SD_BUS_SIGNAL("PrepareForSleep", "b", 0),
		SD_BUS_VTABLE_END,
	};
	sd_bus *bus;
	int failed;

	setlinebuf(stdout);
	signal(SIGUSR1, close_lid);
	if (argc < 2 || pipe2(locks, O_CLOEXEC) || sd_bus_open_system(&bus) < 0 ||
	    sd_bus_add_object_vtable(bus, NULL, PATH, MANAGER, manager, NULL) < 0 ||
	    sd_bus_request_name(bus, NAME, 0) < 0)
		errx(1, "cannot serve " NAME);
	puts("serving");
	while (!lid_closed)
		if (!sd_bus_process(bus, NULL))
			sd_bus_wait(bus, 100000);
	close(locks[1]);
	announce(bus, 1);
	puts(poll(&(struct pollfd){ .fd = locks[0] }, 1, DELAY_MAX_MS) ? "released" : "overdue");
	failed = run(argv + 1);
	announce(bus, 0);
	return failed;
}
