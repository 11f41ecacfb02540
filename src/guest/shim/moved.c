/* A restored interpreter's variables hold paths of the sandbox that it came from. FUMEHOOD_MOVED
 * has each such folder on a line, and on the next what it is now; src/guest/moves.py writes it. */
#include "shim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The rest of the path, or NULL. A star at the folder's end stands for any number. */
static const char *below(const char *path, const char *folder, size_t len)
{
    bool is_numbered = len && folder[len - 1] == '*';
    if (!len || strncmp(path, folder, len - is_numbered) != 0)
        return NULL;
    const char *rest = path + len - is_numbered;
    size_t digits = is_numbered ? strspn(rest, "0123456789") : 0;
    return (digits || !is_numbered) && (rest[digits] == '/' || !rest[digits]) ? rest + digits
                                                                              : NULL;
}

bool shim_follow_move(const char *path, char buffer[PATH_MAX])
{
    const char *old = path[0] == '/' ? getenv("FUMEHOOD_MOVED") : NULL;
    for (const char *end; old && (end = strchr(old, '\n'));) {
        const char *now = end + 1, *rest = below(path, old, (size_t)(end - old));
        size_t len = strcspn(now, "\n");
        if (rest)
            return snprintf(buffer, PATH_MAX, "%.*s%s", (int)len, now, rest) < PATH_MAX;
        old = now[len] ? now + len + 1 : NULL;
    }
    return false;
}
