# Finds the libraries, and names the packages that are missing.
set(missing_apt)
set(missing_dnf)
set(shared_libraries)
set(static_libraries)

macro(need_library name header apt dnf)
  find_path(${name}_INCLUDE ${header})
  find_library(${name}_SHARED ${name})
  find_library(${name}_STATIC lib${name}.a)
  if(${name}_INCLUDE AND ${name}_SHARED)
    include_directories(SYSTEM ${${name}_INCLUDE})
  else()
    list(APPEND missing_apt ${apt})
    list(APPEND missing_dnf ${dnf})
  endif()
endmacro()

need_library(jansson jansson.h libjansson-dev jansson-devel)
need_library(event event2/event.h libevent-dev libevent-devel)
need_library(yaml yaml.h libyaml-dev libyaml-devel)
need_library(expat expat.h libexpat1-dev expat-devel)
need_library(sodium sodium.h libsodium-dev libsodium-devel)
need_library(seccomp seccomp.h libseccomp-dev libseccomp-devel)
need_library(xxhash xxhash.h libxxhash-dev xxhash-devel) # only its header is used
need_library(ssl openssl/ssl.h libssl-dev openssl-devel)
find_library(crypto_SHARED crypto)
find_library(crypto_STATIC libcrypto.a)
need_library(z zlib.h zlib1g-dev zlib-devel)
if(FUMEHOOD_TESTS)
  need_library(cmocka cmocka.h libcmocka-dev libcmocka-devel)
endif()

# Only the headers: the module uses the stable ABI, and links to no Python.
if(NOT FUMEHOOD_PYTHON_INCLUDE)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  if(Python_Development.Module_FOUND)
    set(FUMEHOOD_PYTHON_INCLUDE ${Python_INCLUDE_DIRS})
  else()
    list(APPEND missing_apt python3-dev)
    list(APPEND missing_dnf python3-devel)
  endif()
endif()

if(missing_apt)
  list(JOIN missing_apt " " missing_apt)
  list(JOIN missing_dnf " " missing_dnf)
  message(FATAL_ERROR "fumehood needs C libraries that are not installed. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${missing_apt}\n"
                      "On Fedora:\n  sudo dnf install ${missing_dnf}\n")
endif()

foreach(name jansson event yaml expat sodium z)
  list(APPEND shared_libraries ${${name}_SHARED})
  list(APPEND static_libraries ${${name}_STATIC})
endforeach()

# A static binary starts in half the time. Not every distribution's archives link that way.
set(link_statically OFF)
if(FUMEHOOD_STATIC AND NOT FUMEHOOD_SANITIZE AND NOT FUMEHOOD_FUZZ
   AND NOT static_libraries MATCHES "NOTFOUND")
  include(CheckCSourceCompiles)
  set(CMAKE_REQUIRED_FLAGS -fPIE)
  set(CMAKE_REQUIRED_LINK_OPTIONS -static-pie)
  set(CMAKE_REQUIRED_LIBRARIES ${static_libraries})
  check_c_source_compiles("
    #include <event2/event.h>
    #include <jansson.h>
    #include <sodium.h>
    #include <yaml.h>
    int main(void) {
      yaml_parser_t parser;
      return !event_base_new() + !json_object() + sodium_init() + yaml_parser_initialize(&parser);
    }" FUMEHOOD_LINKS_STATICALLY)
  set(link_statically ${FUMEHOOD_LINKS_STATICALLY})
endif()

# Some distributions' OpenSSL needs further archives. The program for TLS then uses the shared one.
set(link_tls_statically OFF)
if(link_statically AND ssl_STATIC AND crypto_STATIC)
  set(CMAKE_REQUIRED_LIBRARIES ${ssl_STATIC} ${crypto_STATIC})
  check_c_source_compiles("
    #include <openssl/ssl.h>
    int main(void) { return !SSL_CTX_new(TLS_method()); }" FUMEHOOD_LINKS_TLS_STATICALLY)
  set(link_tls_statically ${FUMEHOOD_LINKS_TLS_STATICALLY})
endif()

find_package(Threads REQUIRED)
add_library(fumehood_dependencies INTERFACE)
target_link_libraries(fumehood_dependencies INTERFACE Threads::Threads)
if(link_statically)
  target_link_libraries(fumehood_dependencies INTERFACE ${static_libraries} m)
else()
  target_link_libraries(fumehood_dependencies INTERFACE ${shared_libraries} m)
endif()
