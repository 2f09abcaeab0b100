#include "ziafs/tree/node.h"

#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

#include "ziafs/store/lower.h"
#include "ziafs/tree/reaper.h"

enum {
	SLOTS_MAX = 1 << 27,
};

/* A node's id is its slot, and above that how often the slot was used before. */
struct ids {
	_Atomic uint32_t count;
	uint32_t reuses[SLOTS_MAX];
};

union slot {
	struct node *node;
	uintptr_t next_free; /* shifted, with the low bit set */
};

const struct store *tree_store;

static pthread_rwlock_t tree = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;
static struct node *by_ino;
/* A search tree of every link but each node's first, for files with thousands of names. */
static void *further_links;
static struct ids *ids;
static union slot *slots;
static uint32_t first_free;
static struct closing {
	int fd;
	bool is_deleted;
} * to_close;
static size_t to_close_count;
static dev_t root_device;
static void (*report_free)(struct node *node);

void tree_lock(bool exclusive)
{
	if (exclusive)
		pthread_rwlock_wrlock(&tree);
	else
		pthread_rwlock_rdlock(&tree);
}

void tree_unlock(void)
{
	pthread_rwlock_unlock(&tree);
}

void table_lock(void)
{
	pthread_mutex_lock(&table);
}

void table_unlock(void)
{
	size_t count = to_close_count;
	struct closing *closings = to_close;

	to_close = NULL;
	to_close_count = 0;
	pthread_mutex_unlock(&table);
	while (count--)
		if (closings[count].is_deleted)
			reaper_close(closings[count].fd);
		else
			close(closings[count].fd);
	free(closings);
}

static uint64_t slot_id(size_t slot)
{
	return (uint64_t)ids->reuses[slot] << 32 | slot;
}

uint64_t node_id(const struct node *node)
{
	return slot_id(node->slot);
}

struct node *node_by_id(uint64_t id)
{
	struct node *node;

	table_lock();
	node = slots[(uint32_t)id].node;
	table_unlock();
	return node;
}

/* The inode number that a stored inode shows. */
static uint64_t ino_of(const struct stat *stored)
{
	return stored->st_ino ^ (uint64_t)(stored->st_dev ^ root_device) << 40;
}

bool node_is(const struct node *node, const struct stat *stored, uint32_t birth)
{
	return node->ino == ino_of(stored) && node->birth == birth &&
	       node->type == (stored->st_mode & S_IFMT);
}

static struct node *create(const struct stat *st, uint32_t birth)
{
	struct node *node = must(calloc(1, sizeof(*node)));

	node->ino = ino_of(st);
	node->birth = birth;
	node->type = st->st_mode & S_IFMT;
	node->fd = -1;
	node->slot = first_free ? first_free : ids->count++;
	if (node->slot >= SLOTS_MAX)
		abort();
	if (first_free)
		first_free = (uint32_t)(slots[first_free].next_free >> 1);
	slots[node->slot].node = node;
	if (S_ISDIR(node->type)) {
		node->folder = must(calloc(1, sizeof(*node->folder)));
		node->folder->node = node;
	}
	HASH_ADD(hh, by_ino, ino, sizeof(node->ino), node);
	node->is_hashed = true;
	return node;
}

static void *reserve(size_t size, int sharing)
{
	void *area = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return area == MAP_FAILED ? NULL : area;
}

int node_init(const struct store *store, void (*on_free)(struct node *node))
{
	struct node *root;
	struct stat st;
	uint32_t birth;
	int err = lower_stat(store->fd, "", &st, &birth);

	ids = reserve(sizeof(*ids), MAP_SHARED);
	slots = reserve(SLOTS_MAX * sizeof(*slots), MAP_PRIVATE);
	if (err || !ids || !slots)
		return err ? err : -ENOMEM;
	tree_store = store;
	report_free = on_free;
	root_device = st.st_dev;
	ids->count = NODE_ROOT_ID;
	root = create(&st, birth);
	root->fd = store->fd;
	root->refs = root->fd_users = 1;
	return 0;
}

static void unhash(struct node *node)
{
	if (node->is_hashed)
		HASH_DEL(by_ino, node);
	node->is_hashed = false;
}

static int compare_links(const void *first, const void *second)
{
	const struct link *a = first, *b = second;

	if (a->node != b->node)
		return a->node->slot < b->node->slot ? -1 : 1;
	if (a->parent != b->parent)
		return a->parent->slot < b->parent->slot ? -1 : 1;
	return strcmp(a->stored, b->stored);
}

/* Returns the parent, whose reference the caller inherits. */
static struct node *detach(struct node *node, struct link *link)
{
	struct node *parent = link->parent;
	const struct link *further = link == node->links ? link->next : link;

	if (further)
		tdelete(further, &further_links, compare_links);
	DL_DELETE(node->links, link); // NOLINT(clang-analyzer-core.NullDereference)
	DL_DELETE2(parent->folder->children, link, prev_sibling, next_sibling);
	free(link);
	return parent;
}

static void close_later(struct closing closing)
{
	to_close = must(reallocarray(to_close, to_close_count + 1, sizeof(closing)));
	to_close[to_close_count++] = closing;
}

void table_close_later(int fd)
{
	close_later((struct closing){ fd, false });
}

static void remove_link(struct node *node, struct link *link);

static void free_if_unused(struct node *node)
{
	while (node && !node->lookups && !node->refs) {
		struct node *parent;

		while (node->links && node->links->next)
			remove_link(node, node->links->next); // NOLINT(clang-analyzer-unix.Malloc)
		parent = node->links ? detach(node, node->links) : NULL;
		report_free(node);
		if (node->fd >= 0)
			close_later((struct closing){ node->fd, !parent });
		unhash(node);
		ids->reuses[node->slot]++;
		slots[node->slot].next_free = (uintptr_t)first_free << 1 | 1;
		first_free = node->slot;
		free(node->folder);
		free(node);
		if (parent)
			parent->refs--;
		node = parent;
	}
}

static void remove_link(struct node *node, struct link *link)
{
	struct node *parent = detach(node, link);

	parent->refs--;
	free_if_unused(parent);
}

static struct link *find_link(struct node *node, const struct node *parent, const char *stored)
{
	union {
		struct link link;
		char room[sizeof(struct link) + NAME_MAX + 1];
	} wanted;
	struct link *first = node->links, **found;

	if (!first || (first->parent == parent && !strcmp(first->stored, stored)))
		return first;
	wanted.link.node = node;
	wanted.link.parent = (struct node *)parent;
	memcpy(wanted.link.stored, stored, strlen(stored) + 1);
	found = tfind(&wanted.link, &further_links, compare_links);
	return found ? *found : NULL;
}

static void add_link(struct node *node, struct node *parent, const char *stored, bool is_only)
{
	size_t size = strlen(stored) + 1;
	struct link *link;

	if (find_link(node, parent, stored))
		return;
	link = must(malloc(sizeof(*link) + size));
	*link = (struct link){ .parent = parent, .node = node };
	memcpy(link->stored, stored, size);
	if (node->links)
		must(tsearch(node->links, &further_links, compare_links));
	DL_PREPEND(node->links, link);
	DL_APPEND2(parent->folder->children, link, prev_sibling, next_sibling);
	parent->refs++;
	while (is_only && link->next)
		remove_link(node, link->next);
}

static bool is_within(const struct node *node, const struct node *directory)
{
	while (node != directory && node->links)
		node = node->links->parent;
	return node == directory;
}

static struct node *find(const struct stat *st, uint32_t birth)
{
	uint64_t ino = ino_of(st);
	struct node *node;

	HASH_FIND(hh, by_ino, &ino, sizeof(ino), node);
	if (!node || node_is(node, st, birth))
		return node;
	/* Another program deleted that inode, and its number is in use again. */
	unhash(node);
	return NULL;
}

struct node *node_enter(struct node *parent, const char *stored, const struct stat *st,
			uint32_t birth)
{
	bool is_directory = S_ISDIR(st->st_mode);
	struct node *node;

	table_lock();
	node = find(st, birth);
	if (!node)
		node = create(st, birth);
	else if (is_directory && !find_link(node, parent, stored) && is_within(parent, node))
		node = NULL;
	if (node) {
		/* The count may stick at its maximum: the node then stays until the unmount. */
		node->lookups += node->lookups != UINT32_MAX;
		add_link(node, parent, stored, is_directory || st->st_nlink == 1);
	}
	table_unlock();
	return node;
}

void node_forget(struct node *node, uint64_t lookups)
{
	table_lock();
	if (node->lookups != UINT32_MAX)
		node->lookups -= lookups < node->lookups ? (uint32_t)lookups : node->lookups;
	free_if_unused(node);
	table_unlock();
}

struct node *node_find(const struct stat *st, uint32_t birth)
{
	struct node *node;

	table_lock();
	node = find(st, birth);
	if (node)
		node->refs++;
	table_unlock();
	return node;
}

void node_ref(struct node *node)
{
	table_lock();
	node->refs++;
	table_unlock();
}

void node_unref(struct node *node)
{
	table_lock();
	node->refs--;
	free_if_unused(node);
	table_unlock();
}

void node_add_link(struct node *node, struct node *parent, const char *stored)
{
	table_lock();
	add_link(node, parent, stored, S_ISDIR(node->type));
	table_unlock();
}

void node_drop_link(struct node *node, struct node *parent, const char *stored)
{
	struct link *link;

	table_lock();
	link = find_link(node, parent, stored);
	if (link)
		remove_link(node, link);
	table_unlock();
}

bool node_has_link(struct node *node, const struct node *parent, const char *stored)
{
	bool has;

	table_lock();
	has = find_link(node, parent, stored);
	table_unlock();
	return has;
}

int node_count_links(const struct node *node)
{
	int count;

	table_lock();
	count = node->links ? 1 + (node->links->next != NULL) : 0;
	table_unlock();
	return count;
}

struct node *node_link(struct node *node, size_t nth, char stored[NAME_MAX + 1])
{
	struct node *parent = NULL;
	const struct link *link;

	table_lock();
	for (link = node->links; link && nth; nth--)
		link = link->next;
	if (link) {
		parent = link->parent;
		parent->refs++;
		snprintf(stored, NAME_MAX + 1, "%s", link->stored);
	}
	table_unlock();
	return parent;
}

static struct node *advance(size_t *cursor, bool (*test)(const struct node *node))
{
	while (++*cursor < ids->count)
		if (!(slots[*cursor].next_free & 1) && test(slots[*cursor].node))
			return slots[*cursor].node;
	return NULL;
}

struct node *node_next(size_t *cursor, bool (*test)(const struct node *node))
{
	struct node *node;

	table_lock();
	node = advance(cursor, test);
	if (node)
		node->refs++;
	table_unlock();
	return node;
}

uint64_t node_next_id(size_t *cursor, bool (*test)(const struct node *node))
{
	uint64_t id;

	table_lock();
	id = advance(cursor, test) ? slot_id(*cursor) : 0;
	table_unlock();
	return id;
}

uint64_t node_next_shared_id(size_t *cursor)
{
	return ++*cursor < ids->count ? slot_id(*cursor) : 0;
}
