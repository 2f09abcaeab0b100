#include "ziafs/store/epoch.h"

#include <endian.h>
#include <fcntl.h>
#include <pthread.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/thread.h"
#include "ziafs/store/lower.h"
#include "ziafs/store/store.h"

enum {
	LIST_ENTRIES = 256,
	OTHERS_MAX = 16 * LIST_ENTRIES,
	PERIOD_S = 30,
	/* How far from the start of its epoch a write's time can be. A sync may be slow. */
	EARLIEST_S = 60,
	LATEST_S = 600,
	SETTLE_PATIENCE_MS = 20,
};

struct entry {
	uint64_t epoch, boot;
};

struct list {
	struct entry entries[LIST_ENTRIES];
};

static struct {
	pthread_mutex_t lock;
	pthread_cond_t listed;
	int store_fd;
	char name[2 * ID_BYTES + 1];
	uint64_t boot;
	/* This laptop's unclean epochs, oldest first, and the other laptops'. */
	uint64_t unclean[LIST_ENTRIES / 2], others[OTHERS_MAX];
	size_t unclean_count, others_count;
	/* Epochs that no sync has covered yet, oldest first. The last may be the current one. */
	uint64_t live[LIST_ENTRIES / 2];
	size_t live_count;
	uint64_t current;
	bool current_is_used, has_thread, closed;
} self = { .lock = PTHREAD_MUTEX_INITIALIZER, .listed = PTHREAD_COND_INITIALIZER };

/* Appends to an array, in place of its oldest member if it is full. */
static void push(uint64_t *epochs, size_t *count, size_t capacity, uint64_t epoch)
{
	if (*count == capacity)
		memmove(epochs, epochs + 1, --*count * sizeof(*epochs));
	epochs[(*count)++] = epoch;
}

static bool contains(const uint64_t *epochs, size_t count, uint64_t epoch)
{
	while (count && epochs[count - 1] != epoch)
		count--;
	return count;
}

static void load_list(int folder_fd, const char *name, bool own)
{
	struct list list = { 0 };

	if (file_load(folder_fd, name, &list, sizeof(list)) < 0)
		return;
	for (size_t i = 0; i < LIST_ENTRIES; i++) {
		uint64_t epoch = le64toh(list.entries[i].epoch);
		bool clean = list.entries[i].boot == self.boot;

		if (epoch && own && clean)
			push(self.live, &self.live_count, COUNT_OF(self.live), epoch);
		else if (epoch && own)
			push(self.unclean, &self.unclean_count, COUNT_OF(self.unclean), epoch);
		else if (epoch && !clean)
			push(self.others, &self.others_count, OTHERS_MAX, epoch);
	}
}

static void load_lists(bool with_own)
{
	int fd = store_open_meta(self.store_fd, "writers", false);
	DIR *listing = fd < 0 ? NULL : lower_list(fd);
	struct dirent *entry;

	self.others_count = 0;
	while (listing && lower_next(listing, &entry) > 0) {
		bool own = !strcmp(entry->d_name, self.name);

		if (!own || with_own)
			load_list(fd, entry->d_name, own);
	}
	if (listing)
		closedir(listing);
	if (fd >= 0)
		close(fd);
}

/* Overwrites the list in place, so that a full disk does not stop it. */
static int save_list(uint64_t boot, bool durably)
{
	int folder_fd = store_open_meta(self.store_fd, "writers", true), fd, err;
	struct list list = { 0 };
	size_t count = 0;

	if (folder_fd < 0)
		return folder_fd;
	for (size_t i = 0; i < self.unclean_count; i++)
		list.entries[count++].epoch = htole64(self.unclean[i]);
	for (size_t i = 0; i < self.live_count; i++)
		list.entries[count++] = (struct entry){ htole64(self.live[i]), boot };
	fd = lower_open(folder_fd, self.name, O_WRONLY);
	if (fd >= 0) {
		err = file_pwrite(fd, &list, sizeof(list), 0);
		if (!err && durably)
			err = or_errno(fdatasync(fd));
		close(fd);
	} else {
		err = file_save(folder_fd, self.name, &list, sizeof(list));
	}
	close(folder_fd);
	return err;
}

static int load_writer_name(void)
{
	char path[PATH_MAX];
	struct id id;
	int err = paths_get(path, PATHS_STATE, "writer-id");

	if (!err && file_load(AT_FDCWD, path, &id, sizeof(id)) != sizeof(id)) {
		randombytes_buf(&id, sizeof(id));
		/* Not fatal: the next mount will take this list for another laptop's. */
		if (file_save(AT_FDCWD, path, &id, sizeof(id)))
			log_error("cannot save '%s'", path);
	}
	if (!err)
		sodium_bin2hex(self.name, sizeof(self.name), id.bytes, sizeof(id));
	return err;
}

int epoch_open(int store_fd)
{
	uint8_t boot_id[64], hash[crypto_generichash_BYTES_MIN];
	ssize_t size =
		file_load(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id));
	int err = size < 0 ? (int)size : load_writer_name();

	if (err)
		return err;
	crypto_generichash(hash, sizeof(hash), boot_id, (size_t)size, NULL, 0);
	memcpy(&self.boot, hash, sizeof(self.boot));
	self.store_fd = store_fd;
	load_lists(true);
	return 0;
}

static int begin_epoch(void)
{
	uint64_t epoch =
		(uint64_t)(uint32_t)time(NULL) << 16 | (1 + randombytes_uniform(UINT16_MAX));
	int err;

	push(self.live, &self.live_count, COUNT_OF(self.live), epoch);
	err = save_list(0, true);
	if (err)
		self.live_count--;
	self.current = err ? 0 : epoch;
	self.current_is_used = false;
	return err;
}

/*
 * Each round strikes off the epochs that ended a period ago, whose writes are long done, and ends
 * the current one.
 */
static void *rotate(void *unused)
{
	pthread_mutex_lock(&self.lock);
	for (;;) {
		size_t ended;
		int fd, err;

		while (!self.live_count || self.closed)
			pthread_cond_wait(&self.listed, &self.lock);
		ended = self.live_count - (self.current != 0);
		pthread_mutex_unlock(&self.lock);
		sleep(PERIOD_S);
		pthread_mutex_lock(&self.lock);
		if (self.closed)
			continue;
		fd = self.store_fd;
		pthread_mutex_unlock(&self.lock);
		err = ended ? syncfs(fd) : 0;
		pthread_mutex_lock(&self.lock);
		if (err || self.closed)
			continue;
		self.live_count -= ended;
		memmove(self.live, self.live + ended, self.live_count * sizeof(self.live[0]));
		self.current = 0;
		if (!self.current_is_used || begin_epoch())
			save_list(0, false);
	}
	return NULL;
}

int epoch_current(uint64_t *epoch)
{
	int err = 0;

	pthread_mutex_lock(&self.lock);
	if (!self.current) {
		err = begin_epoch();
		if (!self.has_thread)
			self.has_thread = !thread_start(rotate, NULL, "epochs");
		pthread_cond_signal(&self.listed);
	}
	*epoch = self.current;
	self.current_is_used = true;
	pthread_mutex_unlock(&self.lock);
	return err;
}

void epoch_abandon(uint64_t epoch)
{
	pthread_mutex_lock(&self.lock);
	if (!contains(self.unclean, self.unclean_count, epoch))
		push(self.unclean, &self.unclean_count, COUNT_OF(self.unclean), epoch);
	pthread_mutex_unlock(&self.lock);
}

bool epoch_is_unclean(uint64_t epoch)
{
	bool unclean;

	pthread_mutex_lock(&self.lock);
	unclean = contains(self.unclean, self.unclean_count, epoch) ||
		  contains(self.others, self.others_count, epoch);
	pthread_mutex_unlock(&self.lock);
	return unclean;
}

static bool any_spans(const uint64_t *epochs, size_t count, time_t time)
{
	while (count && (uint32_t)(time + EARLIEST_S - (time_t)(epochs[count - 1] >> 16)) >
				EARLIEST_S + LATEST_S)
		count--;
	return count;
}

bool epoch_was_unclean_at(time_t time)
{
	bool was;

	pthread_mutex_lock(&self.lock);
	was = any_spans(self.unclean, self.unclean_count, time) ||
	      any_spans(self.others, self.others_count, time);
	pthread_mutex_unlock(&self.lock);
	return was;
}

bool epoch_any_unclean(void)
{
	bool any;

	pthread_mutex_lock(&self.lock);
	load_lists(false);
	any = self.unclean_count || self.others_count;
	pthread_mutex_unlock(&self.lock);
	return any;
}

uint64_t epoch_close(void)
{
	uint64_t newest = 0;

	pthread_mutex_lock(&self.lock);
	self.closed = true;
	if (self.has_thread && self.live_count && !save_list(self.boot, false))
		newest = self.live[self.live_count - 1];
	pthread_mutex_unlock(&self.lock);
	return newest;
}

void epoch_settle(const char *store_path, uint64_t newest)
{
	int fd;

	sync();
	fd = open(store_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return;
	/* A later mount may have taken the list over, or another store may be at this path. */
	pthread_mutex_lock(&self.lock);
	if (!store_claim(fd, SETTLE_PATIENCE_MS)) {
		self.store_fd = fd;
		self.live_count = self.unclean_count = 0;
		load_lists(true);
		if (self.live_count && self.live[self.live_count - 1] == newest) {
			self.live_count = 0;
			save_list(0, false);
		}
	}
	pthread_mutex_unlock(&self.lock);
	close(fd);
}

int epoch_strike_off(void)
{
	int err = or_errno(syncfs(self.store_fd));

	pthread_mutex_lock(&self.lock);
	self.closed = true;
	if (!err && (self.live_count || self.unclean_count)) {
		self.live_count = self.unclean_count = 0;
		err = save_list(0, true);
	}
	pthread_mutex_unlock(&self.lock);
	return err;
}
