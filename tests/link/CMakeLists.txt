# Programs that only the tests run. They stay out of bin/.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

add_executable(probe probe.c)
target_link_libraries(probe PRIVATE client)
