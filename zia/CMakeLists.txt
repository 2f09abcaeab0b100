add_executable(zia demo.c init.c lock.c main.c mounts.c pair.c status.c)
target_link_libraries(zia PRIVATE keys PkgConfig::JANSSON)
