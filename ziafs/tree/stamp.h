/* Short hashes, never zero, by which a node notices that its stored inode has changed. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

static inline uint32_t stamp_of(const struct timespec *time, off_t size)
{
	const uint64_t odd = 0x9e3779b97f4a7c15;
	uint64_t mixed =
		(((uint64_t)time->tv_sec * odd + (uint64_t)time->tv_nsec) * odd + (uint64_t)size) *
		odd;

	return (uint32_t)(mixed >> 32) | 1;
}

static inline uint32_t stamp_of_contents(const struct stat *stored)
{
	return stamp_of(&stored->st_mtim, stored->st_size);
}

static inline uint32_t stamp_of_inode(const struct stat *stored)
{
	return stamp_of(&stored->st_ctim, stored->st_mode);
}
