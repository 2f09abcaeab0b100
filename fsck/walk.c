#include "fsck/walk.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <utstack.h>

#include "fsck/report.h"
#include "ziafs/store/lower.h"

/* A directory that waits for its visit, or once entered, for those of all below it. */
struct stop {
	struct stop *next;
	char *plain, *stored;
	bool is_entered, is_lifted;
	mode_t mode;
	struct stat parent;
};

static struct stop *stops;

static int by_inode(const void *a, const void *b)
{
	const struct item *first = a, *second = b;

	return (first->inode > second->inode) - (first->inode < second->inode);
}

static mode_t type_of(int dir_fd, const struct dirent *entry)
{
	struct stat st;

	if (entry->d_type != DT_UNKNOWN)
		return DTTOIF(entry->d_type);
	return lower_stat(dir_fd, entry->d_name, &st, NULL) ? S_IFREG : st.st_mode & S_IFMT;
}

int walk_list(struct visit *visit)
{
	DIR *listing = lower_list(visit->fd);
	struct dirent *entry;
	size_t capacity = 0;
	int result;

	visit->items = NULL;
	visit->count = 0;
	if (!listing)
		return -errno;
	while ((result = lower_next(listing, &entry)) > 0) {
		if (visit->count == capacity) {
			capacity = 2 * capacity + 16;
			visit->items =
				must(reallocarray(visit->items, capacity, sizeof(struct item)));
		}
		visit->items[visit->count++] =
			(struct item){ entry->d_ino, type_of(visit->fd, entry),
				       must(strdup(entry->d_name)) };
	}
	closedir(listing);
	if (result)
		walk_free(visit);
	else if (visit->count)
		qsort(visit->items, visit->count, sizeof(struct item), by_inode);
	return result;
}

void walk_free(struct visit *visit)
{
	while (visit->count)
		free(visit->items[--visit->count].name);
	free(visit->items);
	visit->items = NULL;
}

void walk_descend(const char *plain, const char *stored)
{
	struct stop *stop = must(calloc(1, sizeof(*stop)));

	stop->plain = must(strdup(plain));
	stop->stored = must(strdup(stored));
	STACK_PUSH(stops, stop);
}

static void drop_stop(void)
{
	struct stop *stop;

	STACK_POP(stops, stop);
	free(stop->plain);
	free(stop->stored);
	free(stop);
}

static bool lacks(const struct stat *st, mode_t rights)
{
	return (st->st_mode & rights) != rights && geteuid() != 0;
}

/* Moves here into the stop's directory. */
static int go_down(struct visit *here, struct stop *stop)
{
	int fd = lower_open(here->fd, stop->stored, O_RDONLY | O_DIRECTORY);
	struct stat st;
	int err = fd < 0 ? fd : lower_stat(fd, "", &st, NULL);

	if (!err && lacks(&st, S_IXUSR)) {
		err = or_errno(fchmod(fd, st.st_mode | S_IXUSR));
		stop->is_lifted = true;
		stop->mode = st.st_mode;
	}
	if (err) {
		if (fd >= 0)
			close(fd);
		return err;
	}
	close(here->fd);
	stop->is_entered = true;
	stop->parent = here->st;
	*here = (struct visit){ .fd = fd, .st = st };
	return 0;
}

/* Gives -ESTALE if the directory was moved meanwhile. */
static int go_up(struct visit *here, const struct stop *stop)
{
	int fd = lower_open(here->fd, "..", O_RDONLY | O_DIRECTORY), err;

	if (stop->is_lifted)
		fchmod(here->fd, stop->mode);
	if (fd < 0)
		return fd;
	close(here->fd);
	here->fd = fd;
	err = lower_stat(fd, "", &here->st, NULL);
	if (err)
		return err;
	return here->st.st_ino == stop->parent.st_ino && here->st.st_dev == stop->parent.st_dev
		       ? 0
		       : -ESTALE;
}

static int pay_visit(struct visit *here, void (*visitor)(const struct visit *visit))
{
	int err = walk_list(here);

	if (!err)
		visitor(here);
	walk_free(here);
	return err;
}

int walk(int top_fd, void (*visitor)(const struct visit *visit), void (*on_failure)(int err))
{
	struct visit here = { .fd = lower_open(top_fd, ".", O_RDONLY), .is_top = true };
	int err;

	if (here.fd < 0)
		return here.fd;
	err = lower_stat(here.fd, "", &here.st, NULL);
	if (!err)
		err = pay_visit(&here, visitor);
	while (stops && !err) {
		struct stop *stop = stops;

		if (stop->is_entered) {
			err = go_up(&here, stop);
		} else {
			int failure;

			report_enter(stop->plain, stop->stored);
			failure = go_down(&here, stop);
			if (!failure)
				failure = pay_visit(&here, visitor);
			if (failure && on_failure)
				on_failure(failure);
			if (stop->is_entered)
				continue;
		}
		report_leave();
		drop_stop();
	}
	close(here.fd);
	return err;
}

void walk_begin_edit(int fd, struct stat *before)
{
	if (fstat(fd, before))
		*before = (struct stat){ 0 };
	else if (lacks(before, S_IWUSR))
		fchmod(fd, before->st_mode | S_IWUSR);
}

void walk_end_edit(int fd, const struct stat *before)
{
	struct stat now;

	if (!before->st_mode)
		return;
	/* A write also takes the set-user-ID bit away. */
	if (!fstat(fd, &now) && now.st_mode != before->st_mode)
		fchmod(fd, before->st_mode);
	futimens(fd, (struct timespec[]){ before->st_atim, before->st_mtim });
}
