#include "egress/pem_file.h"

#include "base/fd.h"
#include "egress/roots.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

int pem_file_read(const char *setting, const char *path, struct buf *into, struct err *err)
{
    struct stat info = {0};
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    int rc = fd < 0 || fstat(fd, &info) < 0 ? -errno : 0;
    if (rc == 0 && !S_ISREG(info.st_mode))
        return err_set(err, -EINVAL, "%s: %s is not a regular file", setting, path);
    if (rc == 0)
        rc = fd_read_all(fd, into);
    return rc >= 0 ? 0
                   : err_set(err, -EINVAL, "%s: can't read %s: %s", setting, path,
                             rc == -EMSGSIZE ? "it is too large" : strerror(-rc));
}

int pem_file_read_roots(const char *setting, const char *path, struct buf *into, struct err *err)
{
    size_t start = into->len;
    int rc = pem_file_read(setting, path, into, err);
    struct bytes added = {buf_text(into) + start, into->len - start};
    AUTO_BUF first = buf_with_max(ROOTS_MAX);
    if (rc == 0 && !roots_next(&added, &first))
        return err_set(err, -EINVAL, "%s: %s holds no certificate in PEM", setting, path);
    return rc;
}
