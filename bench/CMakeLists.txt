# The server as the paper's ZIA-NPC. Only the benchmarks run it, so it stays out of bin/.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(ziafs-npc npc.c)
target_link_libraries(ziafs-npc PRIVATE server)
target_link_options(ziafs-npc PRIVATE
  LINKER:--wrap=content_read,--wrap=content_write,--wrap=directory_find)
