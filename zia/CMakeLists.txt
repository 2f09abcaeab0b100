add_executable(zia main.c)
target_link_libraries(zia PRIVATE base)
