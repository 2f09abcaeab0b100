# fuzz_target(NAME LIBRARY...) builds NAME.c as fuzz/NAME, which scripts/fuzz finds by itself.
function(fuzz_target name)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name}
                                                RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/fuzz)
endfunction()

fuzz_target(datagrams couple fetch)
fuzz_target(local_sockets couple fetch)
fuzz_target(state_files token client)
fuzz_target(typed_text token)
fuzz_target(store_contents store)
fuzz_target(store_files store)
fuzz_target(store_names store)
