#include "keyiod/logind.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#include "base/log.h"
#include "base/util.h"

#define BUS "org.freedesktop.DBus"
#define LOGIND "org.freedesktop.login1"
#define LOGIND_PATH "/org/freedesktop/login1"
#define MANAGER LOGIND ".Manager"

enum {
	/* By default logind waits for an inhibitor no longer than 5 s. */
	RELEASE_MS = 4500,
	/* Still awake this long after the signal: ask whether the sleep is still coming. */
	ASK_MS = 10 * 1000,
	CONNECT_MS = 30 * 1000,
};

static uint64_t awake_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void release(struct logind *logind)
{
	if (logind->inhibitor >= 0)
		close(logind->inhibitor);
	logind->inhibitor = -1;
}

static bool is_from(sd_bus_message *message, const char *name)
{
	const char *sender = sd_bus_message_get_sender(message);

	return sender && !strcmp(sender, name);
}

static int on_inhibited(sd_bus_message *reply, void *context, sd_bus_error *unused)
{
	const sd_bus_error *error = sd_bus_message_get_error(reply);
	const char *sender = sd_bus_message_get_sender(reply);
	struct logind *logind = context;
	int fd;

	(void)unused;
	/* The bus itself answers when there is no logind. */
	if (!sender || is_from(reply, BUS))
		return 0;
	snprintf(logind->owner, sizeof(logind->owner), "%s", sender);
	if (error) {
		log_info(
			"logind will not delay sleep, so it may come before the keys are wiped: %s",
			error->name);
	} else if (sd_bus_message_read(reply, "h", &fd) > 0) {
		release(logind);
		logind->inhibitor = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	}
	return 0;
}

static void inhibit(struct logind *logind)
{
	if (logind->bus)
		sd_bus_call_method_async(logind->bus, NULL, LOGIND, LOGIND_PATH, MANAGER, "Inhibit",
					 on_inhibited, logind, "ssss", "sleep", "ZIA",
					 "Taking keys and plaintext out of memory", "delay");
}

static void wake(struct logind *logind)
{
	logind->sleeping = false;
	inhibit(logind);
}

static int on_prepare_for_sleep(sd_bus_message *signal, void *context, sd_bus_error *unused)
{
	struct logind *logind = context;
	int starting;

	(void)unused;
	if (!is_from(signal, logind->owner) || sd_bus_message_read(signal, "b", &starting) <= 0)
		return 0;
	if (starting) {
		logind->sleeping = true;
		logind->release_ms = awake_ms() + RELEASE_MS;
		logind->ask_ms = awake_ms() + ASK_MS;
	} else {
		wake(logind);
	}
	return 0;
}

static int on_new_owner(sd_bus_message *signal, void *context, sd_bus_error *unused)
{
	const char *name, *before, *after;
	struct logind *logind = context;

	(void)unused;
	if (!is_from(signal, BUS) ||
	    sd_bus_message_read(signal, "sss", &name, &before, &after) <= 0 || !*after)
		return 0;
	snprintf(logind->owner, sizeof(logind->owner), "%s", after);
	inhibit(logind);
	return 0;
}

static int on_sleep_state(sd_bus_message *reply, void *context, sd_bus_error *unused)
{
	struct logind *logind = context;
	int preparing = false;

	(void)unused;
	if (!sd_bus_message_get_error(reply))
		sd_bus_message_read(reply, "v", "b", &preparing);
	if (logind->sleeping && !preparing) {
		log_info("logind announced a sleep but never its end; going on");
		wake(logind);
	}
	return 0;
}

static void ask_if_sleeping(struct logind *logind)
{
	logind->ask_ms = awake_ms() + ASK_MS;
	if (!logind->bus ||
	    sd_bus_call_method_async(logind->bus, NULL, LOGIND, LOGIND_PATH, BUS ".Properties",
				     "Get", on_sleep_state, logind, "ss", MANAGER,
				     "PreparingForSleep") < 0)
		wake(logind);
}

static void connect_to_bus(struct logind *logind)
{
	logind->connect_ms = awake_ms() + CONNECT_MS;
	if (sd_bus_open_system(&logind->bus) < 0)
		return;
	if (sd_bus_match_signal_async(logind->bus, NULL, LOGIND, LOGIND_PATH, MANAGER,
				      "PrepareForSleep", on_prepare_for_sleep, NULL, logind) < 0 ||
	    sd_bus_add_match_async(logind->bus, NULL,
				   "type='signal',sender='" BUS "',member='NameOwnerChanged',"
				   "arg0='" LOGIND "'",
				   on_new_owner, NULL, logind) < 0)
		logind_close(logind);
	inhibit(logind);
}

bool logind_process(struct logind *logind)
{
	bool was_sleeping = logind->sleeping;
	int progress = 1;

	if (!logind->bus && awake_ms() >= logind->connect_ms)
		connect_to_bus(logind);
	if (logind->sleeping && awake_ms() >= logind->ask_ms)
		ask_if_sleeping(logind);
	/* Stop at a change, so that the caller sees a sleep even if its end is already queued. */
	while (logind->bus && progress > 0 && logind->sleeping == was_sleeping)
		progress = sd_bus_process(logind->bus, NULL);
	if (progress < 0)
		logind_close(logind);
	return logind->sleeping;
}

void logind_let_sleep(struct logind *logind, bool all_ready)
{
	if (!logind->sleeping || logind->inhibitor < 0)
		return;
	if (!all_ready && awake_ms() < logind->release_ms)
		return;
	if (!all_ready)
		log_error("the machine is going to sleep before every mount is secured");
	release(logind);
}

int logind_prepare_poll(const struct logind *logind, struct pollfd *fd)
{
	uint64_t now_ms = awake_ms(), deadline_ms = logind->connect_ms, bus_us = UINT64_MAX;

	*fd = (struct pollfd){ .fd = -1 };
	if (logind->bus) {
		fd->fd = sd_bus_get_fd(logind->bus);
		fd->events = (short)sd_bus_get_events(logind->bus);
		sd_bus_get_timeout(logind->bus, &bus_us);
		deadline_ms = MIN(bus_us / 1000 + 1, now_ms + CONNECT_MS);
	}
	if (logind->sleeping)
		deadline_ms = MIN(deadline_ms,
				  logind->inhibitor < 0 ? logind->ask_ms : logind->release_ms);
	return deadline_ms > now_ms ? (int)(deadline_ms - now_ms) : 0;
}

void logind_close(struct logind *logind)
{
	logind->bus = sd_bus_close_unref(logind->bus);
	release(logind);
}
