/*
 * run_cpace PASSWORD CHANNEL DATA_A DATA_B SESSION SCALAR_A SCALAR_B, the last three in
 * hexadecimal. Prints both sides' shares, then both sides' keys.
 */
#include <sodium.h>
#include <stdio.h>

#include "proto/cpace.h"

static int parse(uint8_t *out, size_t size, const char *hex)
{
	return sodium_hex2bin(out, size, hex, strlen(hex), NULL, NULL, NULL);
}

static void print(const uint8_t *bytes, size_t size)
{
	char hex[2 * CPACE_KEY_BYTES + 1];

	puts(sodium_bin2hex(hex, sizeof(hex), bytes, size));
}

int main(int argc, char **argv)
{
	uint8_t scalars[2][CPACE_SCALAR_BYTES], shares[2][POINT_BYTES], key[CPACE_KEY_BYTES];
	struct cpace cpace;

	if (argc != 8 || sodium_init() < 0)
		return EXIT_USAGE;
	cpace = (struct cpace){ argv[1], argv[2], argv[3], argv[4], { 0 } };
	for (int side = 0; side < 2; side++) {
		if (parse(cpace.session, NONCE_BYTES, argv[5]) ||
		    parse(scalars[side], CPACE_SCALAR_BYTES, argv[6 + side]) ||
		    cpace_share(shares[side], &cpace, scalars[side]))
			return EXIT_FAILURE;
		print(shares[side], POINT_BYTES);
	}
	for (int side = 0; side < 2; side++) {
		if (cpace_key(key, &cpace, side == 0, scalars[side], shares[side], shares[!side]))
			return EXIT_FAILURE;
		print(key, sizeof(key));
	}
	return EXIT_SUCCESS;
}
