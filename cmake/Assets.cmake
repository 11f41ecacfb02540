# Embeds files in the binary; see src/base/asset.h.
file(GLOB asset_names RELATIVE ${CMAKE_SOURCE_DIR}/src CONFIGURE_DEPENDS src/guest/*.py
     src/*/assets/*.*)
list(TRANSFORM asset_names PREPEND ${CMAKE_SOURCE_DIR}/src/ OUTPUT_VARIABLE asset_files)
foreach(name ${guest_objects})
  list(APPEND asset_names guest/${name}.so)
  list(APPEND asset_files ${CMAKE_BINARY_DIR}/guest/${name}.so)
endforeach()
list(APPEND asset_names tls/program)
list(APPEND asset_files ${CMAKE_BINARY_DIR}/fumehood-tls)

set(blobs "")
set(rows "")
foreach(name file IN ZIP_LISTS asset_names asset_files)
  string(MAKE_C_IDENTIFIER "asset_${name}" symbol)
  string(APPEND blobs "__asm__(\".pushsection .rodata\\n${symbol}: .incbin \\\"${file}\\\"\\n"
         "${symbol}_end: .byte 0\\n.popsection\");\n"
         "extern const char ${symbol}[] HIDDEN, ${symbol}_end[] HIDDEN;\n")
  string(APPEND rows "    {\"${name}\", ${symbol}, ${symbol}_end},\n")
endforeach()

set(table ${CMAKE_BINARY_DIR}/generated/assets.c)
file(CONFIGURE OUTPUT ${table} @ONLY CONTENT [[
#include "base/asset.h"
#define HIDDEN __attribute__((visibility("hidden")))
@blobs@
const struct asset assets[] = {
@rows@    {0},
};
]])
set_source_files_properties(${table} PROPERTIES OBJECT_DEPENDS "${asset_files}")
add_library(fumehood_assets STATIC ${table})
# A compiler cache does not see what .incbin reads.
set_target_properties(fumehood_assets PROPERTIES C_COMPILER_LAUNCHER "")
add_dependencies(fumehood_assets fumehood-tls)
if(guest_objects)
  add_dependencies(fumehood_assets ${guest_objects})
endif()
