pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto>=3.0)
pkg_check_modules(FUSE REQUIRED IMPORTED_TARGET fuse3>=3.14)

# Each folder uses only those named before it: store, keys, cache, tree, fuse, daemon.
add_library(store STATIC
  store/block.c store/cipher.c store/content.c store/directory.c store/ending.c store/epoch.c
  store/keyfile.c store/keytable.c store/lower.c store/name.c store/store.c store/symlink.c
  store/xattr.c)
target_link_libraries(store PUBLIC base PkgConfig::CRYPTO)

add_library(keys STATIC keys/direct.c keys/keyring.c keys/line.c keys/pool.c)
target_link_libraries(keys PUBLIC store client)

add_library(server OBJECT
  cache/cache.c cache/kernel.c cache/ledger.c cache/scrub.c cache/sweep.c cache/transfer.c
  tree/descriptor.c tree/entry.c tree/file.c tree/folder.c tree/node.c tree/notices.c
  tree/reaper.c tree/unwritten.c tree/watch.c
  fuse/ahead.c fuse/caller.c fuse/gate.c fuse/ops.c fuse/ops_attributes.c fuse/ops_files.c
  fuse/ops_listings.c fuse/ops_names.c fuse/request.c fuse/workers.c
  daemon/guardian.c daemon/hooks.c daemon/main.c daemon/mountpoint.c daemon/options.c
  daemon/orphan.c daemon/state.c daemon/status.c daemon/sweeper.c)
target_compile_definitions(server PUBLIC FUSE_USE_VERSION=312)
target_link_libraries(server PUBLIC keys PkgConfig::FUSE PkgConfig::JANSSON)

add_executable(mount.ziafs $<TARGET_OBJECTS:server>)
target_link_libraries(mount.ziafs PRIVATE server)
