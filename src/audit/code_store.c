#include "audit/code_store.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Under another name first, so that a file named by a hash is always whole. */
int code_store_add(const char *folder, const char *hash, struct bytes code, struct err *err)
{
    AUTO_FREE char *store = mem_printf("%s/code", folder);
    AUTO_FREE char *path = mem_printf("%s/%s", store, hash);
    struct stat info;
    if (stat(path, &info) == 0 && (size_t)info.st_size == code.len)
        return 0;
    AUTO_FREE char *draft = mem_printf("%s/.draft-XXXXXX", store);
    int rc = path_make_dirs(AT_FDCWD, store, 0700);
    AUTO_FD fd = rc < 0 ? -1 : mkostemp(draft, O_CLOEXEC);
    if (rc == 0)
        rc = fd < 0 ? -errno : fd_write_all(fd, code.data, code.len);
    if (rc == 0 && rename(draft, path) < 0)
        rc = -errno;
    if (rc < 0 && fd >= 0)
        unlink(draft);
    return rc < 0 ? err_set(err, rc, "can't store the code for the audit log in %s: %s", store,
                            strerror(-rc))
                  : 0;
}
