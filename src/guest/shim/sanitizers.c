/* The sanitizers' defaults. They hold whatever a program puts in ASAN_OPTIONS, and where a process
 * can't read its own environment from /proc, which is how the sanitizers look at it. */
#include "shim.h"

const char *shim_asan_defaults(void) REPLACES(__asan_default_options);
const char *shim_lsan_defaults(void) REPLACES(__lsan_default_options);

/* It won't start behind a preloaded library, though this one replaces no allocator. */
const char *shim_asan_defaults(void)
{
    return "verify_asan_link_order=0";
}

/* The leak checker stops its program with ptrace, and fails it if it can't. */
const char *shim_lsan_defaults(void)
{
    return "detect_leaks=0";
}
