#include "ziafs/cache/scrub.h"

#include "base/thread.h"
#include "ziafs/cache/kernel.h"
#include "ziafs/cache/sweep.h"
#include "ziafs/cache/transfer.h"

enum {
	/* Securing one more chunk takes as long as this many more bytes. */
	CHUNK_COST_BYTES = 16 << 10,
	/*
	 * A page fault that has read its page tries a second time to map it. If that finds the page
	 * gone and has to wait, it can no longer be failed safely before the machine sleeps.
	 */
	FAULT_GRACE_MS = 3,
};

void scrub_chunk(struct chunk *chunk)
{
	uint64_t pages = chunk->plain | chunk->sealed;
	struct cached_file *file = chunk->file;
	/* It then counts as a transfer, so that nobody opens the file before that is gone. */
	bool has_ciphertext = chunk->sealed;
	cpu_set_t cpus;

	ledger_enqueue(chunk, QUEUE_NONE);
	ledger_set_pages(chunk, 0, 0, pages);
	file->scrubs_pending++;
	file->scrubs_running++;
	file->transfers += has_ciphertext;
	file->was_scrubbed = true;
	pthread_mutex_unlock(&ledger.lock);

	sweep_pin(&cpus);
	while (pages) {
		struct run run = ledger_first_run(chunk, pages);

		/* Overwriting them in place would change what a pipe or socket has yet to deliver.
		 */
		kernel_drop_pages(chunk->key.node_id, run.offset, run.size);
		sweep_refill(run.size);
		pages &= ~run.pages;
	}
	sweep_unpin(&cpus);

	pthread_mutex_lock(&ledger.lock);
	file->scrubs_pending--;
	file->scrubs_running--;
	file->transfers -= has_ciphertext;
	ledger_tell_waiters(file);
	ledger_set_pages(chunk, chunk->plain, 0, 0);
	ledger_file_away(chunk);
	pthread_cond_broadcast(&ledger.progress);
	transfer_pump();
}

bool scrub_is_over_limit(void)
{
	return ledger.phase == PHASE_OPEN && ledger.queues[QUEUE_PLAIN] &&
	       ledger.plain_pages * ledger.page_bytes + ledger.chunk_count * CHUNK_COST_BYTES >
		       ledger.limit_bytes;
}

void *scrub_janitor(void *unused)
{
	pthread_mutex_lock(&ledger.lock);
	for (;;) {
		struct chunk *doomed = ledger.queues[QUEUE_DOOMED];
		uint64_t due_ms = doomed ? doomed->file->last_read_ms + FAULT_GRACE_MS : 0;

		if (ledger.phase == PHASE_SEALING && clock_ms() < due_ms)
			thread_wait_until(&ledger.has_work, &ledger.lock, due_ms);
		else if (doomed)
			scrub_chunk(doomed);
		else if (scrub_is_over_limit())
			scrub_chunk(ledger.queues[QUEUE_PLAIN]);
		else
			pthread_cond_wait(&ledger.has_work, &ledger.lock);
	}
	return NULL;
}
