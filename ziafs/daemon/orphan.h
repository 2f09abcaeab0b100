/* A mount whose server was killed. The kernel would go on serving it from its caches. */
#pragma once

/* Empties those caches, failing every request meanwhile. It gives up after a few seconds. */
void orphan_drop_caches(int fuse_fd);
