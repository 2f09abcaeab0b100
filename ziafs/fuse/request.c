#include "ziafs/fuse/request.h"

#include <fuse_lowlevel.h>
#include <sodium.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/secret.h"

#define PLAIN(name) [FUSE_##name] = { #name, false }
#define SECRET(name) [FUSE_##name] = { #name, true }

static const struct {
	const char *name;
	bool has_secrets;
} kinds[REQUEST_OPCODES] = {
	SECRET(LOOKUP),	     SECRET(MKNOD),	  SECRET(MKDIR),	SECRET(SYMLINK),
	SECRET(UNLINK),	     SECRET(RMDIR),	  SECRET(RENAME),	SECRET(RENAME2),
	SECRET(LINK),	     SECRET(CREATE),	  SECRET(WRITE),	SECRET(SETXATTR),
	SECRET(GETXATTR),    SECRET(REMOVEXATTR), SECRET(NOTIFY_REPLY), PLAIN(FORGET),
	PLAIN(BATCH_FORGET), PLAIN(GETATTR),	  PLAIN(SETATTR),	PLAIN(READLINK),
	PLAIN(OPEN),	     PLAIN(READ),	  PLAIN(RELEASE),	PLAIN(FSYNC),
	PLAIN(OPENDIR),	     PLAIN(READDIRPLUS),  PLAIN(RELEASEDIR),	PLAIN(FSYNCDIR),
	PLAIN(STATFS),	     PLAIN(LISTXATTR),	  PLAIN(FALLOCATE),	PLAIN(LSEEK),
};

_Thread_local struct desk *desk;

static struct fuse_session *session;
static _Thread_local bool is_postponed;
static _Thread_local uint64_t desk_uses;
static _Atomic uint64_t totals[REQUEST_OPCODES];

void request_init(struct fuse_session *mounted)
{
	session = mounted;
}

void request_take_desk(void)
{
	desk = must(secret_alloc(sizeof(*desk)));
}

void request_wipe_desk(void)
{
	desk_uses++;
	sodium_memzero(desk, sizeof(*desk));
	secret_wipe_traces();
}

uint64_t request_desk_uses(void)
{
	return desk_uses;
}

const void *request_body(const struct fuse_in_header *header)
{
	return header + 1;
}

bool request_serve(void)
{
	const struct fuse_buf buffer = { .mem = desk->in.bytes, .size = desk->in.header.len };

	desk_uses++;
	is_postponed = false;
	fuse_session_process_buf(session, &buffer);
	return !is_postponed;
}

void request_postpone(void)
{
	is_postponed = true;
}

void request_fail(uint64_t unique, int err)
{
	const struct fuse_out_header answer = { .len = sizeof(answer),
						.error = err,
						.unique = unique };

	/* It fails only if the caller, or the mount, is gone. */
	if (write(fuse_session_fd(session), &answer, sizeof(answer)) < 0)
		return;
}

const char *request_name(uint32_t opcode)
{
	return opcode < REQUEST_OPCODES ? kinds[opcode].name : NULL;
}

bool request_has_secrets(uint32_t opcode)
{
	return !request_name(opcode) || kinds[opcode].has_secrets;
}

void request_count(uint32_t opcode)
{
	if (opcode < REQUEST_OPCODES)
		atomic_fetch_add_explicit(&totals[opcode], 1, memory_order_relaxed);
}

uint64_t request_total(uint32_t opcode)
{
	return totals[opcode];
}
