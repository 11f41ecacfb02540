#include "guest/native/moves.h"

#include <stdio.h>
#include <string.h>

const char *moves_follow(const struct frame *frame, const char *path, char buffer[PATH_MAX])
{
    const char *below = NULL;
    struct bytes pairs = frame->pairs, key, value;
    while (frame_next(&pairs, &key, &value)) {
        if (below && bytes_equal(key, "to")) {
            snprintf(buffer, PATH_MAX, "%.*s%s", (int)value.len, value.data, below);
            return buffer;
        }
        if (bytes_equal(key, "from") && strlen(path) >= value.len &&
            memcmp(path, value.data, value.len) == 0 &&
            (path[value.len] == '/' || !path[value.len]))
            below = path + value.len;
    }
    return path;
}
