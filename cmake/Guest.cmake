# The shared objects that are loaded inside a sandbox. Each is embedded as guest/NAME.so.
set(guest_objects)

macro(add_guest_object name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY guest)
  target_link_options(${name} PRIVATE $<$<CONFIG:Release>:-s>)
  list(APPEND guest_objects ${name})
endmacro()

file(GLOB_RECURSE native_sources CONFIGURE_DEPENDS src/guest/native/*.c)
if(native_sources)
  # The same confinement code that a cold run uses; the linker takes what the module calls.
  file(GLOB confinement_sources CONFIGURE_DEPENDS src/base/*.c src/sandbox/*.c
       src/sandbox/broker/*.c src/sandbox/limits/*.c src/policy/hosts.c)
  add_library(fumehood_confinement STATIC ${confinement_sources})
  add_dependencies(fumehood_confinement fumehood_filters)

  add_guest_object(_fumehood ${native_sources})
  target_include_directories(_fumehood SYSTEM PRIVATE ${FUMEHOOD_PYTHON_INCLUDE})
  target_compile_definitions(_fumehood PRIVATE Py_LIMITED_API=0x030A0000)
  target_link_libraries(_fumehood PRIVATE fumehood_confinement)
endif()

file(GLOB shim_sources CONFIGURE_DEPENDS src/guest/shim/*.c)
if(shim_sources)
  add_guest_object(shim ${shim_sources})
  file(GLOB private_root_sources CONFIGURE_DEPENDS src/guest/shim/private_root/*.c)
  add_guest_object(small_shim src/guest/shim/next.c src/guest/shim/sanitizers.c
                   src/guest/shim/transfers.c src/guest/shim/replacement.c src/guest/shim/remap.c
                   src/guest/shim/socket_pairs.c ${private_root_sources})
endif()
