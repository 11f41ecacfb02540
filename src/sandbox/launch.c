#include "sandbox/launch.h"

#include "base/fd.h"
#include "base/frame.h"
#include "sandbox/fixed_fds.h"
#include "sandbox/plain_supervisor.h"
#include "sandbox/pty.h"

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

/* A descriptor that comes with these bytes is put in `*attached`. */
static bool read_exactly(size_t start, size_t len, int *attached)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } rights = {0};
    struct iovec part = {input + start, len};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = attached ? CMSG_LEN(sizeof(int)) : 0};
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(CHANNEL_FD, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC));
    if (attached && rights.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(attached, CMSG_DATA(&rights.header), sizeof(int));
    return got == (ssize_t)len;
}

/* No further than its end: what follows is for the program. */
static bool read_frame(struct frame *frame, int *attached)
{
    uint32_t len;
    if (!read_exactly(0, sizeof len, attached))
        return false;
    memcpy(&len, input, sizeof len);
    size_t size = sizeof len + le32toh(len);
    return size <= LAUNCH_FRAME_MAX && read_exactly(sizeof len, size - sizeof len, NULL) &&
           frame_parse((struct bytes){input, size}, size, frame) > 0;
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
    int64_t brokered = frame_get_number(frame, "supervise_brokered", -1);
    split(frame);
    environ = variables; /* whose PATH execvp() searches */
    if (brokered >= 0)
        plain_supervisor_main(brokered);
    if (!arguments[0])
        return EINVAL;
    execvp(arguments[0], arguments);
    return errno;
}

static _Noreturn void give_up(const char *type, int cause)
{
    char room[128];
    struct buf answer = {.data = room, .capacity = sizeof room, .max = sizeof room - 1};
    size_t mark = frame_begin(&answer, type);
    frame_add_number(&answer, "errno", cause);
    frame_end(&answer, mark);
    fd_write_all(CHANNEL_FD, answer.data, answer.len);
    _exit(cause == ENOENT ? 127 : 126);
}

static void adopt_input(int fd)
{
    if (fd < 0)
        give_up("no_input", EMFILE);
    if (dup2(fd, STDIN_FILENO) < 0 || fcntl(STDIN_FILENO, F_SETFD, 0) < 0)
        give_up("no_input", errno);
    if (fd != STDIN_FILENO)
        close(fd);
}

void launch_take_input(void)
{
    struct frame frame;
    int fd = -1;
    close(STDIN_FILENO); /* so that no limit on descriptors is in the way */
    if (!read_frame(&frame, &fd) || !bytes_equal(frame.type, "input"))
        give_up("no_input", EIO);
    adopt_input(fd);
}

void launch(void)
{
    struct frame frame;
    int attached = -1;
    bool heard = read_frame(&frame, &attached);
    if (heard && bytes_equal(frame.type, "terminal")) {
        int rc = attached < 0 ? -EMFILE : pty_adopt(attached);
        if (rc < 0)
            give_up("no_terminal", -rc);
        heard = read_frame(&frame, NULL);
    } else if (heard && bytes_equal(frame.type, "input")) {
        adopt_input(attached);
        heard = read_frame(&frame, NULL);
    }
    if (!heard || !bytes_equal(frame.type, "exec"))
        give_up("unheard", EIO);
    give_up("exec_failed", execute(&frame));
}
