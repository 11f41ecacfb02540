/* The engine and the preloaded library share this. */
#pragma once

/* A file beside the library, with the names at the top of the host's root. Each ends with a NUL. */
#define SHIM_TOP_NAMES "top-names"
