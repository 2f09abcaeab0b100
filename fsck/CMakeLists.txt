add_library(fsck STATIC
  attributes.c contents.c entries.c fsck.c keep.c keyfiles.c lease.c meta.c report.c seals.c
  settings.c translate.c walk.c)
target_link_libraries(fsck PUBLIC keys)
