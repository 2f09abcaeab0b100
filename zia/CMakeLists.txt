add_executable(zia demo.c init.c lock.c main.c mounts.c pair.c repair.c status.c)
target_link_libraries(zia PRIVATE fsck keys PkgConfig::JANSSON)
