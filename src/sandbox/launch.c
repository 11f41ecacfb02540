#include "sandbox/launch.h"

#include "base/fd.h"
#include "base/frame.h"
#include "sandbox/fixed_fds.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Static, because the run's limit on address space already holds, and may allow no allocation. */
static char input[LAUNCH_FRAME_MAX + 1];
static char *arguments[LAUNCH_STRINGS_MAX + 1];
static char *variables[LAUNCH_STRINGS_MAX + 1];

static bool read_exactly(char *into, size_t len)
{
    return TEMP_FAILURE_RETRY(recv(CHANNEL_FD, into, len, MSG_WAITALL)) == (ssize_t)len;
}

/* No further than its end: what follows is for the program. */
static bool read_frame(struct frame *frame)
{
    uint32_t len;
    if (!read_exactly(input, sizeof len))
        return false;
    memcpy(&len, input, sizeof len);
    size_t size = sizeof len + le32toh(len);
    return size <= LAUNCH_FRAME_MAX && read_exactly(input + sizeof len, size - sizeof len) &&
           frame_parse((struct bytes){input, size}, size, frame) > 0 &&
           bytes_equal(frame->type, "exec");
}

/* Each value slides back over its own length, which leaves room for a NUL. */
static void split(const struct frame *frame)
{
    size_t argument_count = 0, variable_count = 0;
    struct bytes rest = frame->pairs, key, value;
    while (frame_next(&rest, &key, &value)) {
        char *text = memmove((char *)value.data - 1, value.data, value.len);
        text[value.len] = '\0';
        if (bytes_equal(key, "arg") && argument_count < LAUNCH_STRINGS_MAX)
            arguments[argument_count++] = text;
        else if (bytes_equal(key, "env") && variable_count < LAUNCH_STRINGS_MAX)
            variables[variable_count++] = text;
    }
}

/* Returns only if it fails, with the errno. */
static int execute(const struct frame *frame)
{
    if (frame_get(frame, "channel").data && fcntl(CHANNEL_FD, F_SETFD, 0) < 0)
        return errno;
    split(frame);
    if (!arguments[0])
        return EINVAL;
    environ = variables; /* whose PATH execvp() searches */
    execvp(arguments[0], arguments);
    return errno;
}

void launch(void)
{
    struct frame frame;
    if (!read_frame(&frame))
        _exit(1);
    int cause = execute(&frame);
    char room[128];
    struct buf answer = {.data = room, .capacity = sizeof room, .max = sizeof room - 1};
    size_t mark = frame_begin(&answer, "exec_failed");
    frame_add_number(&answer, "errno", cause);
    frame_end(&answer, mark);
    fd_write_all(CHANNEL_FD, answer.data, answer.len);
    _exit(cause == ENOENT ? 127 : 126);
}
