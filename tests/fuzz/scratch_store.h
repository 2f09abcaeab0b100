/* A store in a temporary directory, with one known key, for the targets that parse its files. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/fuzz/fuzz.h"
#include "ziafs/store/epoch.h"
#include "ziafs/store/keytable.h"
#include "ziafs/store/store.h"

static char store_path[] = P_tmpdir "/zia-fuzz-XXXXXX";
static struct store store;
/* All zeros, as is the audience, so that the fuzzer soon finds both. */
static const struct id known_key;

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *place)
{
	return remove(path);
}

static void remove_store(void)
{
	nftw(store_path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Unlike file_save(), it does not wait for the disk. */
static void put_file(const char *path, const void *data, size_t size)
{
	int fd = openat(store.fd, path, O_WRONLY | O_CREAT, 0600);

	FUZZ_CHECK(fd >= 0 && !file_pwrite(fd, data, size, 0) && !ftruncate(fd, (off_t)size));
	close(fd);
}

__attribute__((constructor)) static void make_store(void)
{
	static const char *const folders[] = { "keys", "long", "writers" };
	static const struct key key = { { 1 } };

	FUZZ_CHECK(mkdtemp(store_path) && !atexit(remove_store));
	FUZZ_CHECK(!setenv("ZIA_HOME", store_path, true) && !cipher_init() && !keytable_init());
	keytable_put(&store.settings.store_key, &key, NULL, 1);
	store.fd = open(store_path, O_RDONLY | O_DIRECTORY);
	for (size_t i = 0; i < COUNT_OF(folders); i++)
		FUZZ_CHECK(!close(store_open_meta(store.fd, folders[i], true)));
	FUZZ_CHECK(!store_save_settings(&store) && !epoch_open(store.fd));
}
