/*
 * Puts keyiod/client.h at a test's disposal. Each line of input is a call, and gets one line of
 * output that starts with the call's result. Bytes are in hexadecimal; "-" is a NULL audience.
 */
#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "base/secret.h"
#include "keyiod/client.h"

static int fd = -1;
static struct sealed_key sealed[CLIENT_KEYS_MAX + 1];
static struct key keys[CLIENT_KEYS_MAX + 1];
static bool opened[CLIENT_KEYS_MAX + 1];

static const char *next_word(void)
{
	const char *word = strtok(NULL, " \n");

	return word ? word : "";
}

static int next_number(void)
{
	return (int)strtol(next_word(), NULL, 10);
}

static void *next_bytes(void *out, size_t size)
{
	const char *word = next_word();
	size_t got;

	return !sodium_hex2bin(out, size, word, strlen(word), NULL, &got, NULL) && got ? out : NULL;
}

static void print_bytes(const void *bytes, size_t size)
{
	char hex[2 * sizeof(struct sealed_key) + 1];

	printf(" %s", sodium_bin2hex(hex, sizeof(hex), bytes, size));
}

static void call_fresh(void)
{
	struct id store, audience;
	const struct id *wanted;
	size_t count = 0;
	int err;

	next_bytes(&store, sizeof(store));
	wanted = next_bytes(&audience, sizeof(audience));
	while (count < COUNT_OF(sealed) && next_bytes(&sealed[count].id, ID_BYTES))
		count++;
	err = client_fresh(fd, &store, wanted, sealed, keys, count);
	printf("%d", err);
	for (size_t i = 0; !err && i < count; i++) {
		print_bytes(&sealed[i], sizeof(sealed[i]));
		print_bytes(&keys[i], sizeof(keys[i]));
	}
}

static void call_unseal(void)
{
	struct id store;
	size_t count = 0;
	int err;

	next_bytes(&store, sizeof(store));
	while (count < COUNT_OF(sealed) && next_bytes(&sealed[count], sizeof(sealed[count])))
		count++;
	err = client_unseal(fd, &store, sealed, keys, opened, count);
	printf("%d", err);
	for (size_t i = 0; !err && i < count; i++) {
		if (opened[i])
			print_bytes(&keys[i], sizeof(keys[i]));
		else
			printf(" -");
	}
}

static void call_next_event(void)
{
	struct pollfd waiter = { .fd = fd, .events = POLLIN };
	struct presence_event event = { 0 };
	int err;

	poll(&waiter, 1, next_number());
	err = client_next_event(fd, &event);
	printf("%d %d %llu", err, event.presence, (unsigned long long)event.lease_end_ms);
}

static void call_status(void)
{
	char *json = client_status(fd);

	printf("%d %s", json ? 0 : -ENOTCONN, json ? json : "");
	free(json);
}

static void call(const char *name)
{
	struct id audience;

	if (!strcmp(name, "connect")) {
		close(fd);
		fd = client_connect(next_number());
		printf("%d", fd < 0 ? fd : 0);
	} else if (!strcmp(name, "fresh")) {
		call_fresh();
	} else if (!strcmp(name, "unseal")) {
		call_unseal();
	} else if (!strcmp(name, "watch")) {
		printf("%d", client_watch(fd, next_bytes(&audience, sizeof(audience))));
	} else if (!strcmp(name, "event")) {
		call_next_event();
	} else if (!strcmp(name, "ready")) {
		client_ready_to_sleep(fd);
		printf("0");
	} else if (!strcmp(name, "lock")) {
		printf("%d", client_set_manual_lock(fd, next_number()));
	} else if (!strcmp(name, "status")) {
		call_status();
	} else if (!strcmp(name, "explain")) {
		printf("0 %d", client_explain(next_number()));
	} else {
		abort();
	}
}

int main(void)
{
	static char line[64 << 10];

	if (secret_init(16 << 10))
		return EXIT_FAILURE;
	while (fgets(line, sizeof(line), stdin)) {
		call(must(strtok(line, " \n")));
		putchar('\n');
		fflush(stdout);
	}
	return EXIT_SUCCESS;
}
