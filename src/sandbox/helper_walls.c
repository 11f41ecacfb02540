#include "sandbox/helper_walls.h"

#include "sandbox/landlock.h"
#include "sandbox/syscalls.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int close_files(struct err *err)
{
    /* Without Landlock the filter, which has no call that takes a path, stands alone. */
    if (landlock_abi() == 0)
        return 0;
    CLEANUP(landlock_free) struct landlock nothing = {.fd = -1};
    int rc = landlock_new(&nothing, LANDLOCK_CLOSE_SCOPES, err);
    return rc != 0 ? rc : landlock_enter(nothing.fd, err);
}

int helper_walls_raise(unsigned filter, struct err *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return err_sys(err, "give up privileges");
    int rc = close_files(err);
    int no_listener;
    return rc != 0 ? rc : syscalls_load(filter, &no_listener, err);
}
