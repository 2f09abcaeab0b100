/*
 * simulate SECONDS LOSS_PERCENT MIN_ROUND_TRIP_MS MAX_ROUND_TRIP_MS [knocks-lost]
 *
 * Runs the laptop's and the token's real logic over a made-up radio, on a made-up clock. After
 * that many seconds the token leaves. Prints what happened, as JSON. With knocks-lost, no knock
 * gets through once there is a session.
 */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "tests/link/couple.h"

enum {
	IN_FLIGHT_MAX = 256,
	START_MS = 1000 * 1000,
};

static struct couple couple;
static uint64_t now_ms = START_MS;

static struct {
	uint64_t loss_percent, min_round_trip_ms, max_round_trip_ms, departure_ms;
	bool loses_knocks;
	unsigned short seed[3];
	size_t count;
	struct flight {
		uint64_t arrival_ms;
		bool to_token;
		struct datagram datagram;
	} flights[IN_FLIGHT_MAX];
} radio;

static struct {
	uint64_t datagrams, sessions, false_locks, longest_session_ms;
	uint64_t locked_ms, token_wiped_ms, code_closed_ms;
} seen;

static uint64_t random_below(uint64_t bound)
{
	return (uint64_t)nrand48(radio.seed) % bound;
}

static void transmit(const struct datagram *datagram, bool to_token)
{
	uint64_t spread_ms = radio.max_round_trip_ms - radio.min_round_trip_ms;
	uint64_t delay_ms = (radio.min_round_trip_ms + random_below(spread_ms + 1)) / 2;

	if (now_ms >= radio.departure_ms)
		return;
	seen.datagrams++;
	if (radio.loses_knocks && couple.link.session.open && wire_type(datagram) == DATAGRAM_KNOCK)
		return;
	if (random_below(100) >= radio.loss_percent && radio.count < IN_FLIGHT_MAX)
		radio.flights[radio.count++] =
			(struct flight){ now_ms + delay_ms, to_token, *datagram };
}

static void token_send(void *context, const struct datagram *datagram, const struct address *to)
{
	(void)context, (void)to;
	transmit(datagram, false);
}

/* Delivers what is due. Returns when the next datagram is. */
static uint64_t deliver(void)
{
	static const struct address from;
	uint64_t next_ms = NEVER_MS;
	struct message message;

	for (size_t i = 0; i < radio.count;) {
		struct flight flight;

		if (radio.flights[i].arrival_ms > now_ms) {
			next_ms = MIN(next_ms, radio.flights[i].arrival_ms);
			i++;
			continue;
		}
		flight = radio.flights[i];
		radio.flights[i] = radio.flights[--radio.count];
		if (flight.to_token)
			token_receive(&couple.token, &flight.datagram, &from, now_ms);
		else
			link_receive(&couple.link, &flight.datagram, now_ms, &message);
	}
	return next_ms;
}

static void observe(void)
{
	static uint8_t id[SESSION_ID_BYTES];
	static uint64_t session_start_ms;
	static bool was_open;
	const struct session *session = &couple.link.session;
	const struct visit *visit = &couple.token.visits[0];

	if (was_open)
		seen.longest_session_ms = MAX(seen.longest_session_ms, now_ms - session_start_ms);
	if (was_open && !session->open) {
		seen.false_locks += now_ms < radio.departure_ms;
		seen.locked_ms = now_ms;
	}
	if (session->open && memcmp(id, session->id, sizeof(id)) != 0) {
		memcpy(id, session->id, sizeof(id));
		session_start_ms = now_ms;
		seen.sessions++;
	}
	was_open = session->open;
	if (visit->current.open || visit->next.open || visit->offered)
		seen.token_wiped_ms = 0;
	else if (!seen.token_wiped_ms)
		seen.token_wiped_ms = now_ms;
}

/* Tries to start pairing, and notes when the token stops answering. */
static void try_code(void)
{
	struct pairing pairing;
	struct datagram start, share;

	if (seen.code_closed_ms || pairing_start(&pairing, &couple.token.window.code, &start))
		return;
	pairing_serve(&couple.token.window, NULL, &start, &share, now_ms);
	if (!share.size)
		seen.code_closed_ms = now_ms - START_MS;
}

static void run(void)
{
	uint64_t code_ms = now_ms;

	while (now_ms < radio.departure_ms + 60 * 1000) {
		struct datagram out;
		uint64_t radio_ms, token_ms, link_ms;

		if (now_ms >= code_ms) {
			try_code();
			code_ms = now_ms + 10 * 1000;
		}
		while (link_tick(&couple.link, now_ms, &out))
			transmit(&out, true);
		observe();
		radio_ms = deliver();
		token_ms = token_expire(&couple.token, now_ms);
		link_ms = link_deadline_ms(&couple.link, now_ms);
		observe();
		now_ms = MAX(now_ms, MIN(MIN(radio_ms, code_ms), MIN(token_ms, link_ms)));
	}
}

int main(int argc, char **argv)
{
	char code[CODE_TEXT_BYTES];

	if (argc < 5 || sodium_init() < 0)
		return EXIT_USAGE;
	radio.departure_ms = START_MS + 1000 * strtoull(argv[1], NULL, 10);
	radio.loss_percent = strtoull(argv[2], NULL, 10);
	radio.min_round_trip_ms = strtoull(argv[3], NULL, 10);
	radio.max_round_trip_ms = strtoull(argv[4], NULL, 10);
	radio.loses_knocks = argc > 5;
	couple_init(&couple, token_send);
	pairing_open(&couple.token.window, code, now_ms);
	run();
	printf("{\"datagrams\": %" PRIu64 ", \"sessions\": %" PRIu64 ", \"false_locks\": %" PRIu64
	       ", \"longest_session_ms\": %" PRIu64 ", \"code_life_ms\": %" PRIu64
	       ", \"laptop_wiped_after_ms\": %" PRId64 ", \"token_wiped_after_ms\": %" PRId64 "}\n",
	       seen.datagrams, seen.sessions, seen.false_locks, seen.longest_session_ms,
	       seen.code_closed_ms, (int64_t)(seen.locked_ms - radio.departure_ms),
	       (int64_t)(seen.token_wiped_ms - radio.departure_ms));
	return EXIT_SUCCESS;
}
