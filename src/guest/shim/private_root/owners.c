/* The kernel calls an id that the user namespace does not map invalid. Programs that try to give a
 * file away, or to become another user, expect to hear that they may not. */
#include "../shim.h"

#include <errno.h>

#define REFUSED_AS_USUAL(name)                                                                     \
    int shim_##name(long a, long b, long c, long d, long e) REPLACES(name);                        \
    int shim_##name(long a, long b, long c, long d, long e)                                        \
    {                                                                                              \
        static function next;                                                                      \
        int rc = (int)shim_next(&next, #name)(a, b, c, d, e, 0, 0);                                \
        if (rc < 0 && errno == EINVAL)                                                             \
            errno = EPERM;                                                                         \
        return rc;                                                                                 \
    }

// clang-format off
REFUSED_AS_USUAL(chown) REFUSED_AS_USUAL(lchown) REFUSED_AS_USUAL(fchown) REFUSED_AS_USUAL(fchownat)
REFUSED_AS_USUAL(setuid) REFUSED_AS_USUAL(seteuid) REFUSED_AS_USUAL(setreuid)
REFUSED_AS_USUAL(setgid) REFUSED_AS_USUAL(setegid) REFUSED_AS_USUAL(setregid)
REFUSED_AS_USUAL(setresuid) REFUSED_AS_USUAL(setresgid)
    // clang-format on
