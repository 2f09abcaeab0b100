cmake_minimum_required(VERSION 3.18)
project(zia VERSION 0.1.0 LANGUAGES C)

option(ZIA_TOKEN_ONLY "Build keyd alone, without FUSE or OpenSSL" OFF)
option(ZIA_WERROR "Treat compiler warnings as errors" OFF)
set(ZIA_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

include_directories(${CMAKE_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 ZIA_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wvla
                    -fstack-protector-strong -fstack-clash-protection)
# Lazy binding would spill vector registers, and the keys in them, to the stack.
add_link_options(-pie -Wl,-z,relro,-z,now)
if(ZIA_WERROR)
  add_compile_options(-Werror)
endif()
if(ZIA_SANITIZE)
  add_compile_options(-fsanitize=${ZIA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ZIA_SANITIZE})
else()
  add_compile_options($<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE>
                      $<$<NOT:$<CONFIG:Debug>>:-D_FORTIFY_SOURCE=2>)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium>=1.0.18)

# Each folder uses only those named before it.
add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(keyd)
if(NOT ZIA_TOKEN_ONLY)
  pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
  add_subdirectory(keyiod)
  add_subdirectory(ziafs)
  add_subdirectory(zia)
  add_subdirectory(tests/link)
endif()
