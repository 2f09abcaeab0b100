# Programs that only the tests run. They stay out of bin/.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

add_executable(probe probe.c)
target_link_libraries(probe PRIVATE client)

add_executable(run_cpace run_cpace.c)
target_link_libraries(run_cpace PRIVATE proto)

add_library(couple STATIC couple.c)
target_link_libraries(couple PUBLIC token)

add_executable(simulate simulate.c)
target_link_libraries(simulate PRIVATE couple)
