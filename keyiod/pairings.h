/* The laptop's long-term key and the tokens that it is paired with, all in one file. */
#pragma once

#include "base/address.h"
#include "proto/peer.h"

#define PAIRINGS_FILE "laptop.pairings"
#define PAIRINGS_FIRST_LINE "zia pairings 1\n"

enum {
	PAIRINGS_MAX = 16,
};

struct paired_token {
	struct peer peer;
	char address[ADDRESS_TEXT_BYTES];
};

struct pairings {
	struct identity identity;
	size_t count;
	struct paired_token tokens[PAIRINGS_MAX];
};

/*
 * With no file, the laptop has no tokens and a new key. On failure this has logged the cause and
 * the next step.
 */
MUST_CHECK int pairings_load(struct pairings *pairings, const char *path);
MUST_CHECK int pairings_parse(struct pairings *pairings, const void *bytes, size_t size);

/* Adds a token, in place of its earlier entry, and saves. -EUSERS if no more fit. */
MUST_CHECK int pairings_add(struct pairings *pairings, const char *path,
			    const struct paired_token *token);
