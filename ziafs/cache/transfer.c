#include "ziafs/cache/transfer.h"

#include <sodium.h>
#include <sys/param.h>

#include "ziafs/cache/kernel.h"
#include "ziafs/cache/ledger.h"
#include "ziafs/cache/sweep.h"

enum {
	WINDOW = 4,
	/* Few enough pages that all stay on the CPU's own list of free ones. */
	SLICE_BYTES = 128 << 10,
};

static unsigned in_flight;

/* done: the pages that now are in the other form. lost: those that the kernel no longer has. */
static void finish(struct chunk *chunk, uint64_t done, uint64_t lost)
{
	struct cached_file *file = chunk->file;
	uint64_t left = chunk->moving & ~done & ~lost;
	bool is_urgent;

	ledger_set_pages(chunk, chunk->plain | (chunk->is_sealing ? left : done),
			 chunk->sealed | (chunk->is_sealing ? done : left), 0);
	in_flight--;
	file->transfers--;
	ledger_tell_waiters(file);
	is_urgent = file->is_awaited && chunk->sealed && !file->is_forgotten;
	ledger_file_away(chunk);
	if (is_urgent)
		ledger_put_first(chunk);
	if (!in_flight && !ledger.queues[QUEUE_SEALED])
		ledger.announce();
	if (!in_flight)
		pthread_cond_broadcast(&ledger.progress);
}

static void start(struct chunk *chunk, bool is_sealing)
{
	struct run run = ledger_first_run(chunk, is_sealing ? chunk->plain : chunk->sealed);
	int err;

	/* While any page is sealed the file cannot be opened, so no other text meets this salt. */
	if (is_sealing && !chunk->sealed)
		randombytes_buf(chunk->salt, sizeof(chunk->salt));
	chunk->is_sealing = is_sealing;
	ledger_enqueue(chunk, QUEUE_NONE);
	ledger_set_pages(chunk, chunk->plain & ~run.pages, chunk->sealed & ~run.pages, run.pages);
	chunk->file->transfers++;
	in_flight++;
	err = kernel_retrieve_pages(chunk->key.node_id, run.offset, run.size, chunk);
	if (!err)
		return;
	/* The inode is usually gone. If it is not, ciphertext must not stay behind as data. */
	pthread_mutex_unlock(&ledger.lock);
	kernel_drop_pages(chunk->key.node_id, run.offset, run.size);
	pthread_mutex_lock(&ledger.lock);
	finish(chunk, 0, run.pages);
}

void transfer_pump(void)
{
	while (in_flight < WINDOW && ledger.phase != PHASE_SHUT) {
		bool is_sealing = ledger.phase == PHASE_SEALING;
		struct chunk *chunk = ledger.queues[is_sealing ? QUEUE_PLAIN : QUEUE_SEALED];

		if (!chunk)
			return;
		if (is_sealing && chunk->file->opens)
			ledger_enqueue(chunk, QUEUE_DOOMED);
		else
			start(chunk, is_sealing);
	}
}

bool transfer_is_busy(void)
{
	return in_flight;
}

/* The old pages are dropped first: a pipe or socket may still hold them, and must keep its bytes.
 */
static int replace_pages(uint64_t node_id, uint64_t offset, uint8_t *data, size_t size)
{
	int err = 0;

	for (size_t done = 0; !err && done < size; done += SLICE_BYTES) {
		size_t slice = MIN(size - done, (size_t)SLICE_BYTES);

		kernel_drop_pages(node_id, offset + done, slice);
		err = kernel_store_pages(node_id, offset + done, data + done, slice);
	}
	return err;
}

void transfer_receive(void *cookie, uint8_t *data, size_t size)
{
	struct chunk *chunk = cookie;
	const uint64_t node_id = chunk->key.node_id;
	const struct run run = ledger_first_run(chunk, chunk->moving);
	struct file_key key = { .key_id = ledger.key };
	size_t done = roundup(size, ledger.page_bytes), lost;
	cpu_set_t cpus;
	int err = 0;

	memcpy(key.salt, chunk->salt, sizeof(key.salt));
	if (chunk->is_sealing)
		sweep_pin(&cpus);
	if (size)
		err = cipher_mask(data, size, &key, run.offset);
	if (size && !err)
		err = chunk->is_sealing ? replace_pages(node_id, run.offset, data, size)
					: kernel_store_pages(node_id, run.offset, data, size);
	if (err)
		done = 0;
	/* The answer stopped at a page that is missing, or is partly written and so unusable. */
	lost = done ? MIN(run.size - done, ledger.page_bytes) : run.size;
	kernel_drop_pages(node_id, run.offset + done, lost);
	if (chunk->is_sealing && lost)
		sweep_refill(lost);
	if (chunk->is_sealing)
		sweep_unpin(&cpus);

	pthread_mutex_lock(&ledger.lock);
	finish(chunk, ledger_pages_in(chunk->key.offset, run.offset, done),
	       ledger_pages_in(chunk->key.offset, run.offset + done, lost));
	transfer_pump();
	pthread_mutex_unlock(&ledger.lock);
}
