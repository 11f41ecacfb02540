#include "pool/origin.h"

#include "base/fd.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>

static int open_in(const char *top, const char *beneath, int flags)
{
    AUTO_FREE char *path = path_absolute(top, beneath);
    return fd_open_real(AT_FDCWD, path, flags);
}

bool origin_hides(const struct origin *origin, const char *beneath)
{
    AUTO_FREE char *path =
        origin->folder && origin->hidden->count ? path_absolute(origin->folder, beneath) : NULL;
    return path && path_holder(origin->hidden, path);
}

bool origin_is_untouched(const struct origin *origin, const char *beneath)
{
    if (!origin->is_overlay)
        return false;
    AUTO_FD upper = open_in(origin->tree, beneath, O_PATH | O_NOFOLLOW);
    AUTO_DIR dir = upper >= 0 && !beneath[0] ? fd_open_dir(upper, ".") : NULL;
    return upper == -ENOENT || (dir && !fd_next_entry(dir));
}

int origin_open(const struct origin *origin, const char *beneath)
{
    return origin->folder ? open_in(origin->folder, beneath, O_RDONLY | O_DIRECTORY) : -ENOENT;
}
