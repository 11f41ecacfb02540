/* In a restored interpreter, mremap() is refused wherever its image was mapped, even once that
 * memory has been freed (guest/native/image/guard.h). A shared mapping there is never the image's.
 */
#include "guest/native/image/guard_pass.h"
#include "shim.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

long shim_mremap(long address, long len, long new_len, long flags, long target) REPLACES(mremap);

/* Only a shared one can be mapped a second time from nothing. */
static bool is_shared(long address)
{
    long twin = syscall(SYS_mremap, address, 0, 1, MREMAP_MAYMOVE, 0, GUARD_PASS);
    return twin != -1 && munmap((void *)twin, 1) == 0;
}

long shim_mremap(long address, long len, long new_len, long flags, long target)
{
    static function next;
    long moved = shim_next(&next, "mremap")(address, len, new_len, flags, target, 0, 0);
    if (moved != -1 || errno != ENOMEM)
        return moved;
    if (is_shared(address))
        return syscall(SYS_mremap, address, len, new_len, (int)flags,
                       flags & MREMAP_FIXED ? target : 0, GUARD_PASS);
    errno = ENOMEM;
    return -1;
}
