/* The whole story, with the real programs and a token that is a process on this machine. */
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "zia/commands.h"
#include "zia/mounts.h"

#define SECRET "The treasure is under the old oak."
#define RUN(home, ...) run(home, (const char *[]){ __VA_ARGS__, NULL })
#define START(home, ...) start(home, (const char *[]){ __VA_ARGS__, NULL })

enum {
	PATIENCE_MS = 15000,
	POLL_US = 10000,
};

/* Paths are relative to this directory. */
static char root[PATH_MAX];
static char output[4096];
static pid_t keyd, keyiod, reader;
static bool is_mounted;
static volatile sig_atomic_t is_interrupted;

static void interrupt(int signal)
{
	is_interrupted = true;
}

/* Its standard output goes to the file "output", and its messages to the file "log". */
static pid_t start(const char *home, const char **argv)
{
	char program[PATH_MAX], zia_home[2 * PATH_MAX];
	pid_t pid = fork();

	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setpgid(0, 0);
	snprintf(zia_home, sizeof(zia_home), "%s/%s", root, home);
	setenv("ZIA_HOME", zia_home, 1);
	unlink("output");
	dup2(open("output", O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDOUT_FILENO);
	dup2(open("log", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), STDERR_FILENO);
	paths_program(program, argv[0]);
	execvp(program, (char **)argv);
	log_error("cannot run %s: %s", argv[0], strerror(errno));
	_exit(EXIT_FAILURE);
}

static bool finish(pid_t *pid)
{
	int status = -1;
	ssize_t size;

	if (*pid <= 0 || waitpid(*pid, &status, 0) < 0)
		return false;
	*pid = 0;
	size = file_load(AT_FDCWD, "output", output, sizeof(output) - 1);
	output[size > 0 ? size : 0] = '\0';
	return !status;
}

static bool run(const char *home, const char **argv)
{
	pid_t pid = start(home, argv);

	return finish(&pid);
}

static bool keep_waiting(uint64_t start_ms)
{
	usleep(POLL_US);
	return !is_interrupted && clock_ms() - start_ms < PATIENCE_MS;
}

static bool make_token(char address[64])
{
	uint64_t start_ms = clock_ms();
	char pin[33];
	uint8_t random[16];
	const char *line;

	randombytes_buf(random, sizeof(random));
	sodium_bin2hex(pin, sizeof(pin), random, sizeof(random));
	if (file_save(AT_FDCWD, "pin", pin, strlen(pin)) ||
	    !RUN("token", "keyd", "init", "--pin-file", "pin"))
		return false;
	keyd = START("token", "keyd", "run", "--listen", "127.0.0.1:0", "--pin-file", "pin");
	while (!RUN("token", "keyd", "status"))
		if (!keep_waiting(start_ms))
			return false;
	line = strstr(output, "listening: ");
	return line && sscanf(line, "listening: %63s", address) == 1;
}

static bool set_up(void)
{
	char address[64], code[64];
	uint64_t start_ms;

	if (!make_token(address) || !RUN("token", "keyd", "pair") ||
	    sscanf(output, "%63[^\n]", code) != 1)
		return false;
	log_print("A token is listening at %s, and shows the code %s.", address, code);
	if (!RUN("laptop", "zia", "pair", code, "--token", address))
		return false;
	keyiod = START("laptop", "keyiod");
	for (start_ms = clock_ms();
	     !RUN("laptop", "zia", "status", "--json") || !strstr(output, "\"keyiod\": true");)
		if (!keep_waiting(start_ms))
			return false;
	/* A sweep of all free memory would outlast the demo. */
	is_mounted = RUN("laptop", "zia", "init", "store") && !mkdir("folder", 0700) &&
		     RUN("laptop", "mount.ziafs", "store", "folder", "-o", "sweep=off");
	if (is_mounted)
		log_print("The laptop has paired with it, made a store and mounted it.");
	return is_mounted;
}

static int show_stored(const char *path, const struct stat *st, int kind, struct FTW *place)
{
	uint8_t bytes[16];
	char hex[2 * sizeof(bytes) + 1];
	int fd;

	if (kind != FTW_F || place->level != 1 || strchr(path + place->base, '.'))
		return 0;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0 && file_pread(fd, bytes, sizeof(bytes), 32) == sizeof(bytes))
		log_print("  on disk:  %s: %s...", path,
			  sodium_bin2hex(hex, sizeof(hex), bytes, sizeof(bytes)));
	if (fd >= 0)
		close(fd);
	return 0;
}

static bool write_secret(void)
{
	if (file_save(AT_FDCWD, "folder/diary.txt", SECRET, strlen(SECRET)) ||
	    !RUN("laptop", "cat", "folder/diary.txt"))
		return false;
	log_print("%s", "");
	log_print("  you see:  folder/diary.txt: %s", output);
	return !nftw("store", show_stored, 4, FTW_PHYS);
}

/* Waits until the mount's status has that text, or a number above zero, under a key. */
static bool await_status(const char *key, const char *text)
{
	for (uint64_t start_ms = clock_ms(); keep_waiting(start_ms);) {
		json_t *mounts = mounts_ask(), *mount = json_array_get(mounts, 0);
		bool is_reached = text ? !strcmp(mounts_text(mount, key), text)
				       : json_integer_value(json_object_get(mount, key)) > 0;

		json_decref(mounts);
		if (is_reached)
			return true;
	}
	return false;
}

static double seconds_since(uint64_t start_ms)
{
	return (double)(clock_ms() - start_ms) / 1000;
}

static bool leave_and_return(void)
{
	uint64_t start_ms = clock_ms();

	log_print("%s", "");
	log_print("You walk away: the token stops answering.");
	if (kill(keyd, SIGSTOP) || !await_status("state", "locked"))
		return false;
	log_print("  %.1f s later the folder is locked, and its keys are wiped.",
		  seconds_since(start_ms));
	reader = START("laptop", "cat", "folder/diary.txt");
	if (!await_status("waiting", NULL))
		return false;
	log_print("  'cat folder/diary.txt' gets nothing. It waits.");
	sleep(1);
	log_print("You come back, and type nothing.");
	start_ms = clock_ms();
	if (kill(keyd, SIGCONT) || !await_status("state", "unlocked") || !finish(&reader))
		return false;
	log_print("  %.1f s later cat goes on: %s", seconds_since(start_ms), output);
	return !strcmp(output, SECRET);
}

static void show_log(void)
{
	FILE *log = fopen("log", "re");

	while (log && fgets(output, sizeof(output), log))
		fputs(output, stderr);
	if (log)
		fclose(log);
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *place)
{
	remove(path);
	return 0;
}

static bool clean_up(void)
{
	pid_t *const children[] = { &reader, &keyiod, &keyd };

	for (size_t i = 0; i < COUNT_OF(children); i++)
		if (*children[i] > 0 && !kill(*children[i], SIGKILL))
			finish(children[i]);
	if (is_mounted && !RUN("laptop", "fusermount3", "-uz", "folder")) {
		log_error("cannot unmount the demo's folder");
		log_hint("unmount '%s/folder', and remove '%s'", root, root);
		return false;
	}
	/* The mount's processes have become our children. */
	alarm(PATIENCE_MS / 1000);
	while (wait(NULL) > 0)
		;
	nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	return true;
}

int command_demo(int argc, char **argv)
{
	const struct sigaction on_signal = { .sa_handler = interrupt };
	const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGALRM };
	const char *scratch = getenv("TMPDIR");
	char pattern[PATH_MAX];
	bool has_worked;

	if (argc != 1)
		return command_misused(argv[0]);
	snprintf(pattern, sizeof(pattern), "%s/zia-demo-XXXXXX",
		 scratch && *scratch ? scratch : "/tmp");
	if (sodium_init() < 0 || !mkdtemp(pattern) || !realpath(pattern, root) || chdir(root)) {
		log_error("cannot make the directory '%s': %s", pattern, strerror(errno));
		log_hint("set TMPDIR to a directory that you may write to");
		return EXIT_FAILURE;
	}
	for (size_t i = 0; i < COUNT_OF(signals); i++)
		sigaction(signals[i], &on_signal, NULL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	setenv("ZIA_HOME", "laptop", 1);
	has_worked = set_up() && write_secret() && leave_and_return();
	if (!has_worked && !is_interrupted) {
		show_log();
		log_error("the demo did not get to its end; the messages above say why");
	}
	return clean_up() && has_worked ? EXIT_SUCCESS : EXIT_FAILURE;
}
