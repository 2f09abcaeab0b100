add_library(base STATIC address.c file.c log.c paths.c process.c secret.c socket.c thread.c)
target_link_libraries(base PUBLIC PkgConfig::SODIUM Threads::Threads)
