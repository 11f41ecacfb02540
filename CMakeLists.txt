cmake_minimum_required(VERSION 3.22)
project(fumehood VERSION 0.1.0 LANGUAGES C)

option(FUMEHOOD_STATIC "Link a static-PIE binary where the static libraries are installed" ON)
option(FUMEHOOD_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(FUMEHOOD_TESTS "Build the C unit tests" OFF)
option(FUMEHOOD_FUZZ "Build the libFuzzer targets (needs clang)" OFF)
option(FUMEHOOD_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2")

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)

include_directories(src ${CMAKE_BINARY_DIR}/generated)
add_compile_definitions(_GNU_SOURCE FUMEHOOD_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -fstack-protector-strong
                    -fstack-clash-protection -ffunction-sections -fdata-sections
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
                    $<$<BOOL:${FUMEHOOD_WERROR}>:-Werror>)
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack LINKER:--gc-sections)

# What is loaded into other programs is never sanitized, so these come before the flags below.
include(cmake/Syscalls.cmake)
include(cmake/Guest.cmake)

if(FUMEHOOD_SANITIZE OR FUMEHOOD_FUZZ)
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options(${sanitize} -O1 -g -U_FORTIFY_SOURCE
                      $<$<BOOL:${FUMEHOOD_FUZZ}>:-fsanitize=fuzzer-no-link>)
  add_link_options(${sanitize})
endif()

# The linker warns of each function that would load the host's libraries into a static binary.
# Those that only libevent names are replaced by src/cli/no_nss.c.
set(replaced getaddrinfo freeaddrinfo getnameinfo getservbyname getprotobynumber)
list(TRANSFORM replaced PREPEND LINKER:--wrap=)
set(static_link_options -static-pie LINKER:--fatal-warnings ${replaced})

file(GLOB_RECURSE sources RELATIVE ${CMAKE_SOURCE_DIR} CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "^src/(cli|guest|tls|sandbox/filters)/")

# The folders that the program for TLS may use too.
set(lower_folders "^src/(base|io|http|policy|sandbox|egress)/")
set(lower_sources ${sources})
list(FILTER lower_sources INCLUDE REGEX ${lower_folders})
add_library(fumehood_lower STATIC ${lower_sources})
target_link_libraries(fumehood_lower PUBLIC fumehood_dependencies)
add_dependencies(fumehood_lower fumehood_filters)

include(cmake/TlsProgram.cmake)
include(cmake/Assets.cmake)

# All but the command line, which the tests link to as well.
list(FILTER sources EXCLUDE REGEX ${lower_folders})
add_library(fumehood_all STATIC ${sources})
target_link_libraries(fumehood_all PUBLIC fumehood_lower fumehood_assets)
add_dependencies(fumehood_all fumehood_filters)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(fumehood ${sources})
target_link_libraries(fumehood PRIVATE fumehood_all)
if(link_statically)
  target_link_options(fumehood PRIVATE ${static_link_options})
else()
  target_link_options(fumehood PRIVATE -pie)
endif()
include(cmake/Install.cmake)

include(cmake/Tests.cmake)
