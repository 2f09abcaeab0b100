/*
 * Encrypts closed files' pages where they are, and decrypts them again. Each transfer asks the
 * kernel for a run of pages; the thread that receives them does the work and starts the next.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts whatever transfers the ledger's phase calls for. ledger.lock is held. */
void transfer_pump(void);

bool transfer_is_busy(void);

/* The kernel's answer to a transfer. It changes the data. */
void transfer_receive(void *cookie, uint8_t *data, size_t size);
