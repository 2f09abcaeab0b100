pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)

# What other programs link: it leaves sd-bus out of the processes that hold directory keys.
add_library(client STATIC client.c local.c pairings.c)
target_link_libraries(client PUBLIC base proto)

add_library(fetch STATIC fetch.c)
target_link_libraries(fetch PUBLIC client)

add_executable(keyiod callers.c logind.c main.c server.c tokens.c)
target_link_libraries(keyiod PRIVATE fetch PkgConfig::JANSSON PkgConfig::SYSTEMD)
