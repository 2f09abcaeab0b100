add_executable(zia main.c pair.c)
target_link_libraries(zia PRIVATE base client)
