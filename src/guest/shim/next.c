#include "shim.h"

#include <dlfcn.h>
#include <stddef.h>

function shim_next(function *found, const char *name)
{
    /* Programs that were built for an older C library call names that dlsym() no longer shows. */
    static const char *const old_versions[] = {"GLIBC_2.2.5", "GLIBC_2.4", "GLIBC_2.17"};
    void *address = (void *)__atomic_load_n(found, __ATOMIC_RELAXED);
    if (!address)
        address = dlsym(RTLD_NEXT, name);
    for (size_t i = 0; !address && i < sizeof old_versions / sizeof *old_versions; i++)
        address = dlvsym(RTLD_NEXT, name, old_versions[i]);
    __atomic_store_n(found, (function)address, __ATOMIC_RELAXED);
    return (function)address;
}
