#include "ziafs/tree/watch.h"

#include <sodium.h>
#include <unistd.h>
#include <utlist.h>

#include "base/secret.h"
#include "base/thread.h"
#include "ziafs/cache/kernel.h"
#include "ziafs/store/keyfile.h"
#include "ziafs/store/lower.h"
#include "ziafs/tree/entry.h"
#include "ziafs/tree/notices.h"
#include "ziafs/tree/stamp.h"

enum {
	RETRY_US = 50000,
};

/* A name that the kernel may have cached, and the node that it led to. */
struct suspect {
	struct suspect *next;
	struct node *node;
	char stored[];
};

static bool (*keys_are_here)(void);
static pthread_mutex_t name_lock = PTHREAD_MUTEX_INITIALIZER;
static struct name *outdated_name;
static _Atomic unsigned wipes;

static struct suspect *list_suspects(const struct notice *notice)
{
	struct suspect *suspects = NULL;
	struct link *link;

	table_lock();
	DL_FOREACH2(notice->node->folder->children, link, next_sibling) {
		size_t length = strlen(link->stored);
		struct noticed_name *name;
		struct suspect *suspect;

		HASH_FIND(hh, notice->names, link->stored, length, name);
		if (!name && !notice->everything)
			continue;
		suspect = must(malloc(sizeof(*suspect) + length + 1));
		suspect->node = link->node;
		suspect->node->refs++;
		memcpy(suspect->stored, link->stored, length + 1);
		LL_PREPEND(suspects, suspect);
	}
	table_unlock();
	return suspects;
}

void watch_wipe(void)
{
	pthread_mutex_lock(&name_lock);
	sodium_memzero(outdated_name, sizeof(*outdated_name));
	wipes++;
	pthread_mutex_unlock(&name_lock);
}

/* The kernel may keep this thread waiting through a lock, so the name is where that can wipe it. */
static int drop_name(const struct visit *visit, const struct suspect *suspect)
{
	struct name plain;
	unsigned wipes_before = wipes;
	int err = directory_plain_name(&visit->scan->directory, tree_store, visit->fd,
				       suspect->stored, &plain);

	pthread_mutex_lock(&name_lock);
	if (!err && wipes == wipes_before)
		*outdated_name = plain;
	pthread_mutex_unlock(&name_lock);
	sodium_memzero(&plain, sizeof(plain));
	secret_wipe_traces();
	if (!err)
		kernel_drop_name(node_id(visit->node), outdated_name->text);
	return err || wipes == wipes_before ? err : -ENOKEY;
}

/* Returns 1 if the name leads where it did, 0 if not, or an error. */
static int check(const struct visit *visit, const struct suspect *suspect)
{
	struct node *node = suspect->node;
	struct stat st;
	uint32_t birth;
	bool is_same, is_foreign;
	int err;

	tree_lock(false);
	is_same = !lower_stat(visit->fd, suspect->stored, &st, &birth) && node_is(node, &st, birth);
	is_foreign = !is_same && node_has_link(node, visit->node, suspect->stored);
	tree_unlock();
	if (!is_same)
		return is_foreign ? drop_name(visit, suspect) : 0;
	if (stamp_of_inode(&st) == node->change_stamp &&
	    (!S_ISREG(node->type) || stamp_of_contents(&st) == node->content_stamp))
		return 1;
	err = entry_describe(node, &st);
	kernel_drop_attributes(node_id(node));
	return err ? err : 1;
}

/* Returns how many of the noticed names are known, and lead where they did. */
static size_t check_all(const struct visit *visit, const struct notice *notice,
			int (*test)(const struct visit *visit, const struct suspect *suspect))
{
	struct suspect *suspects = list_suspects(notice), *suspect, *later;
	size_t unchanged = 0;

	LL_FOREACH_SAFE(suspects, suspect, later) {
		int result;

		while ((result = test(visit, suspect)) == -ENOKEY || result == -EINPROGRESS) {
			do
				usleep(RETRY_US);
			while (!keys_are_here());
		}
		unchanged += result > 0;
		node_unref(suspect->node);
		free(suspect);
	}
	return unchanged;
}

static bool outdates_scan(const struct visit *visit, const struct notice *notice)
{
	for (const struct noticed_name *name = notice->names; name; name = name->hh.next)
		if (name_shape(name->stored) == NAME_SUFFIXED ||
		    !strncmp(name->stored, KEYFILE_PREFIX, strlen(KEYFILE_PREFIX)))
			return true;
	return notice->everything || !visit->scan->directory.key_count;
}

static int drop_name_if_taken(const struct visit *visit, const struct suspect *suspect)
{
	const struct directory *directory = &visit->scan->directory;
	struct name shown, own;
	int err = directory_plain_name(directory, tree_store, visit->fd, suspect->stored, &shown);

	for (size_t i = 0; !err && i < directory->key_count; i++)
		if (!name_decrypt(&own, tree_store, &directory->keys[i], suspect->stored) &&
		    strcmp(own.text, shown.text) != 0)
			kernel_drop_name(node_id(visit->node), own.text);
	return err;
}

/* An entry under another of the directory's keys can take a name from the one that had it. */
static void drop_taken_names(struct node *node)
{
	const struct notice all = { .node = node, .everything = true };
	struct visit visit;

	if (folder_enter(&visit, node))
		return;
	if (visit.scan->directory.key_count > 1)
		check_all(&visit, &all, drop_name_if_taken);
	folder_leave(&visit);
}

static void act_on(const struct notice *notice)
{
	struct visit visit;
	bool is_known, is_outdated, is_explained;

	table_lock();
	is_known = notice->node->lookups || node_id(notice->node) == NODE_ROOT_ID;
	table_unlock();
	if (!is_known || folder_enter(&visit, notice->node))
		return;
	is_outdated = outdates_scan(&visit, notice);
	is_explained =
		check_all(&visit, notice, check) == HASH_COUNT(notice->names) && notice->names;
	if (is_outdated) {
		table_lock();
		folder_drop_scan(notice->node->folder);
		table_unlock();
	}
	if (is_outdated || !is_explained)
		kernel_drop_listing(node_id(notice->node));
	folder_leave(&visit);
	if (is_outdated || (!is_explained && notice->node->folder->has_conflicts))
		drop_taken_names(notice->node);
}

static void *follow_changes(void *unused)
{
	for (;;) {
		struct notice *notices = notices_collect(keys_are_here);

		for (const struct notice *notice = notices; notice; notice = notice->hh.next)
			act_on(notice);
		notices_free(notices);
		if (cipher_is_awake())
			cipher_rest();
	}
	return NULL;
}

int watch_start(bool (*is_unlocked)(void))
{
	keys_are_here = is_unlocked;
	outdated_name = must(secret_alloc(sizeof(*outdated_name)));
	return thread_start(follow_changes, NULL, "watch");
}
