#include "keyd/server.h"

#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

#include "base/log.h"
#include "base/process.h"
#include "base/secret.h"
#include "base/socket.h"
#include "keyd/control.h"

enum {
	/* After this many, a flood must let the other sockets have their turn. */
	DATAGRAMS_PER_TURN = 64,
	/* A new caller takes the place of the oldest, so silent ones block nobody. */
	CALLERS_MAX = 16,
};

enum {
	SIGNALS,
	NETWORK,
	CONTROL,
	FIRST_CALLER
};

struct server {
	struct token *token;
	char address[ADDRESS_TEXT_BYTES];
	struct pollfd fds[FIRST_CALLER + CALLERS_MAX];
	size_t callers_accepted;
};

static int bind_udp(struct server *server, const char *text)
{
	struct address address;
	const int off = 0;
	int fd, err = address_parse(&address, text, 0);

	if (err)
		return err;
	fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	if (address.any.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
	if (bind(fd, &address.any, address.size) || getsockname(fd, &address.any, &address.size)) {
		err = -errno;
		close(fd);
		return err;
	}
	address_format(server->address, &address);
	server->fds[NETWORK].fd = fd;
	return 0;
}

static int open_network(struct server *server, const char *listen)
{
	const char *text = listen ? listen : "[::]";
	int err = bind_udp(server, text);

	if (err == -EAFNOSUPPORT && !listen) {
		text = "0.0.0.0";
		err = bind_udp(server, text);
	}
	if (err) {
		log_error("cannot listen at '%s': %s", text, address_strerror(err));
		log_hint("give --listen an address of this machine and a free port, as in "
			 "192.168.7.2:%d or [::]:%d",
			 ADDRESS_USUAL_PORT, ADDRESS_USUAL_PORT);
	}
	return err;
}

static int open_local(struct server *server, const char *control_path)
{
	int fd = server->fds[SIGNALS].fd = process_watch_signals();

	if (fd >= 0)
		fd = server->fds[CONTROL].fd = socket_listen(control_path);
	if (fd >= 0)
		return 0;
	log_error("cannot listen at %s: %s", control_path, strerror(-fd));
	return fd;
}

/* A datagram that cannot be sent is one more that was lost. */
static void send_datagram(void *context, const struct datagram *datagram, const struct address *to)
{
	const struct server *server = context;

	sendto(server->fds[NETWORK].fd, datagram->bytes, datagram->size, 0, &to->any, to->size);
}

static void serve_network(struct server *server)
{
	for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
		struct address from = { .size = sizeof(from.storage) };
		struct datagram in;
		ssize_t size = recvfrom(server->fds[NETWORK].fd, in.bytes, sizeof(in.bytes),
					MSG_TRUNC, &from.any, &from.size);

		if (size < 0)
			return;
		in.size = (size_t)size;
		if (in.size <= sizeof(in.bytes))
			token_receive(server->token, &in, &from, clock_ms());
	}
}

static void hang_up(struct pollfd *caller)
{
	if (caller->fd >= 0)
		close(caller->fd);
	caller->fd = -1;
}

static void serve_caller(struct server *server, struct pollfd *caller)
{
	uint8_t in[CONTROL_BYTES], out[CONTROL_BYTES];
	ssize_t size = recv(caller->fd, in, sizeof(in), 0);

	if (size > 0) {
		struct reader request = reader_of(in, (size_t)size);
		struct writer reply = writer_of(out, sizeof(out));

		control_serve(server->token, server->address, &request, &reply, clock_ms());
		send(caller->fd, out, reply.size, MSG_NOSIGNAL);
		sodium_memzero(in, sizeof(in));
		sodium_memzero(out, sizeof(out));
	}
	hang_up(caller);
}

static void accept_caller(struct server *server)
{
	int fd = socket_accept(server->fds[CONTROL].fd);
	struct pollfd *caller;

	if (fd < 0)
		return;
	caller = &server->fds[FIRST_CALLER + server->callers_accepted++ % CALLERS_MAX];
	hang_up(caller);
	caller->fd = fd;
}

static void serve(struct server *server)
{
	while (!server->fds[SIGNALS].revents) {
		uint64_t now_ms = clock_ms();
		uint64_t deadline_ms = token_expire(server->token, now_ms);

		secret_wipe_traces();
		if (poll(server->fds, COUNT_OF(server->fds),
			 deadline_ms == NEVER_MS ? -1 : (int)(deadline_ms - now_ms)) < 0)
			continue;
		if (server->fds[NETWORK].revents)
			serve_network(server);
		for (size_t i = FIRST_CALLER; i < COUNT_OF(server->fds); i++)
			if (server->fds[i].revents)
				serve_caller(server, &server->fds[i]);
		if (server->fds[CONTROL].revents)
			accept_caller(server);
	}
}

int server_run(struct token *token, const char *listen, const char *control_path)
{
	static struct server server;
	int err;

	server.token = token;
	for (size_t i = 0; i < COUNT_OF(server.fds); i++)
		server.fds[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	token->send = send_datagram;
	token->context = &server;
	err = open_network(&server, listen);
	if (!err)
		err = open_local(&server, control_path);
	if (err)
		return err;
	log_info("listening at %s, %s", server.address,
		 token->unlocked ? "unlocked" : "locked until 'keyd unlock'");
	serve(&server);
	unlink(control_path);
	return 0;
}
