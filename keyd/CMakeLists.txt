add_library(token STATIC bindings.c control.c pin.c requests.c token.c vault.c)
target_link_libraries(token PUBLIC base proto)

add_executable(keyd commands.c home.c main.c prompt.c server.c)
target_link_libraries(keyd PRIVATE token)
