#include "tests/link/couple.h"

void couple_init(struct couple *couple, void (*send)(void *context, const struct datagram *datagram,
						     const struct address *to))
{
	struct token *token = &couple->token;
	struct peer peer = { .name = "peer", .secret = { { 1 } } };

	memset(couple, 0, sizeof(*couple));
	peer_generate_identity(&couple->laptop);
	peer_generate_identity(&token->vault.identity);
	token->vault.kek_count = 1;
	token->unlocked = true;
	token->state_fd = -1;
	token->send = send;
	memcpy(token->name, peer.name, sizeof(token->name));

	memcpy(peer.public_key, couple->laptop.public_key, IDENTITY_BYTES);
	token->bindings.slots[0].laptop = peer;
	memcpy(peer.public_key, token->vault.identity.public_key, IDENTITY_BYTES);
	link_init(&couple->link, &couple->laptop, &peer);
}
