/* The callbacks of libfuse's low-level API. */
#pragma once

#include <fuse_lowlevel.h>

#include "ziafs/tree/entry.h"

void ops_fill(struct fuse_lowlevel_ops *ops);

/* How long the kernel may use a name in the top directory, which it can reach while locked. */
#define OPS_TOP_NAME_MS 50

/* For the files that make up the callbacks. */
void ops_fill_names(struct fuse_lowlevel_ops *ops);
void ops_fill_attributes(struct fuse_lowlevel_ops *ops);
void ops_fill_files(struct fuse_lowlevel_ops *ops);
void ops_fill_listings(struct fuse_lowlevel_ops *ops);

/* Answers with success or an error, or has the request wait if the error says so. */
void ops_reply(fuse_req_t req, fuse_ino_t ino, int err);

double ops_attribute_timeout(struct node *node);
struct fuse_entry_param ops_entry_param(const struct node *parent, const struct entry *entry);
