#include "zia/mounts.h"

#include <dirent.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/socket.h"

enum {
	PATIENCE_MS = 500,
	ANSWER_BYTES = 64 << 10,
};

static json_t *ask(const char *path, const char *name)
{
	static char answer[ANSWER_BYTES];
	int fd = socket_connect(path, PATIENCE_MS);
	ssize_t size = fd < 0 ? fd : or_errno((int)recv(fd, answer, sizeof(answer), 0));

	if (fd >= 0)
		close(fd);
	if (size == -ECONNREFUSED)
		unlink(path);
	if (size == -EAGAIN)
		return json_pack("{si ss ss}", "pid",
				 (int)strtol(name + strlen(PATHS_MOUNT_SOCKET), NULL, 10), "state",
				 "unknown", "reason", "its server does not answer");
	return size > 0 ? json_loadb(answer, (size_t)size, 0, NULL) : NULL;
}

static int is_mount_socket(const struct dirent *entry)
{
	return !strncmp(entry->d_name, PATHS_MOUNT_SOCKET, strlen(PATHS_MOUNT_SOCKET));
}

json_t *mounts_ask(void)
{
	json_t *mounts = json_array();
	struct dirent **entries = NULL;
	char path[PATH_MAX];
	int count = paths_get(path, PATHS_RUNTIME, ".")
			    ? 0
			    : scandir(path, &entries, is_mount_socket, versionsort);

	for (int i = 0; i < count; i++) {
		if (!paths_get(path, PATHS_RUNTIME, entries[i]->d_name))
			json_array_append_new(mounts, ask(path, entries[i]->d_name));
		free(entries[i]);
	}
	free(entries);
	return mounts;
}

const char *mounts_text(const json_t *mount, const char *key)
{
	const char *text = json_string_value(json_object_get(mount, key));

	return text ? text : "";
}

static json_t *find_holder(json_t *mounts, const char *absolute)
{
	json_t *path = json_path(absolute), *mount, *found = NULL;
	const char *text = json_string_value(path);
	size_t index, longest = 0;

	json_array_foreach(mounts, index, mount) {
		const char *mountpoint = mounts_text(mount, "mountpoint");
		size_t length = strlen(mountpoint);

		if (length && length >= longest && !strncmp(text, mountpoint, length) &&
		    (!text[length] || text[length] == '/')) {
			longest = length;
			found = mount;
		}
	}
	json_decref(path);
	return found;
}

/* Resolves one component at a time, and stops at a mount, where the next step could wait. */
json_t *mounts_find(json_t *mounts, const char *path)
{
	char rest[PATH_MAX], resolved[PATH_MAX] = "/", longer[2 * PATH_MAX], *position;

	snprintf(rest, sizeof(rest), "%s", path);
	if (*path != '/' && !getcwd(resolved, sizeof(resolved)))
		return NULL;
	for (const char *part = strtok_r(rest, "/", &position); part;
	     part = strtok_r(NULL, "/", &position)) {
		if (!strcmp(part, "..")) {
			*(strrchr(resolved, '/') + (strrchr(resolved, '/') == resolved)) = '\0';
			continue;
		}
		if (!strcmp(part, "."))
			continue;
		snprintf(longer, sizeof(longer), "%s/%s", resolved[1] ? resolved : "", part);
		if (strlen(longer) >= PATH_MAX)
			return NULL;
		if (find_holder(mounts, longer))
			memcpy(resolved, longer, strlen(longer) + 1);
		else if (!realpath(longer, resolved))
			return NULL;
	}
	return find_holder(mounts, resolved);
}
