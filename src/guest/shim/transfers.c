/* sendfile() and splice(), made of reads and writes. The filter refuses the real ones, which can
 * sleep with a pipe's lock held.  */
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUFFER_BYTES = 1 << 17, TRANSFER_MAX = 0x7ffff000 };

ssize_t shim_sendfile(int to, int from, off_t *offset, size_t len) REPLACES(sendfile);
ssize_t shim_sendfile64(int to, int from, off_t *offset, size_t len) REPLACES(sendfile64);
ssize_t shim_splice(int from, off_t *from_offset, int to, off_t *to_offset, size_t len,
                    unsigned flags) REPLACES(splice);

struct end {
    int fd;
    off_t *offset; /* NULL for the descriptor's own */
    bool is_pipe;
    bool is_stream; /* what is read from it can't be put back */
    bool waits;
};

static int fail(int code)
{
    errno = code;
    return -1;
}

static int examine(struct end *end, int wrong_access, bool pipe_waits)
{
    struct stat info;
    int flags = fcntl(end->fd, F_GETFL);
    if (flags < 0 || fstat(end->fd, &info) < 0)
        return -1;
    if ((flags & O_ACCMODE) == wrong_access)
        return fail(EBADF);
    end->is_pipe = S_ISFIFO(info.st_mode);
    end->is_stream = lseek(end->fd, 0, SEEK_CUR) < 0;
    end->waits = !(flags & O_NONBLOCK) && (pipe_waits || !end->is_pipe);
    return end->offset && end->is_stream ? fail(ESPIPE) : 0;
}

/* As in the kernel, a call waits only until it has moved something. */
static bool may_use(const struct end *end, short event, bool is_first)
{
    return (is_first && end->waits) || poll(&(struct pollfd){end->fd, event, 0}, 1, 0) == 1;
}

static ssize_t put(const struct end *to, const char *data, size_t len)
{
    ssize_t done = to->offset ? pwrite(to->fd, data, len, *to->offset) : write(to->fd, data, len);
    if (done > 0 && to->offset)
        *to->offset += done;
    return done;
}

static ssize_t move_from_stream(const struct end *from, const struct end *to, char *buffer,
                                size_t len)
{
    ssize_t got = read(from->fd, buffer, len);
    for (ssize_t at = 0; at < got;) {
        ssize_t done = put(to, buffer + at, (size_t)(got - at));
        if (done >= 0)
            at += done;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){to->fd, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            return -1;
    }
    return got;
}

static ssize_t move_from_file(const struct end *from, const struct end *to, char *buffer,
                              size_t len)
{
    off_t at = from->offset ? *from->offset : lseek(from->fd, 0, SEEK_CUR);
    ssize_t got = pread(from->fd, buffer, len, at);
    ssize_t done = got > 0 ? put(to, buffer, (size_t)got) : got;
    if (done > 0 && from->offset)
        *from->offset += done;
    else if (done > 0)
        lseek(from->fd, done, SEEK_CUR);
    return done;
}

static ssize_t move_piece(const struct end *from, const struct end *to, char *buffer, size_t len,
                          bool is_first)
{
    /* poll() promises no more room than PIPE_BUF, and a pipe's reader may be the caller itself. */
    bool is_tight = to->is_pipe || (from->is_stream && !to->waits);
    size_t most = is_tight ? PIPE_BUF : BUFFER_BYTES;
    if ((from->is_stream && !may_use(from, POLLIN, is_first)) ||
        (is_tight && !may_use(to, POLLOUT, is_first)))
        return fail(EAGAIN);
    len = len < most ? len : most;
    return from->is_stream ? move_from_stream(from, to, buffer, len)
                           : move_from_file(from, to, buffer, len);
}

static ssize_t move(const struct end *from, const struct end *to, size_t len)
{
    /* Neither malloc() nor the stack: the caller may be a signal handler, or a small thread. */
    char *buffer =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED)
        return -1;
    size_t total = 0;
    ssize_t done = 0;
    len = len < TRANSFER_MAX ? len : TRANSFER_MAX;
    while (total < len && (done = move_piece(from, to, buffer, len - total, total == 0)) > 0) {
        total += (size_t)done;
        /* Return at a short piece, which is what a signal leaves, so that the caller can act. */
        if (done % PIPE_BUF != 0 && !from->is_stream)
            break;
    }
    munmap(buffer, BUFFER_BYTES);
    /* What was taken from a stream and could not be written is gone, and that must be told. */
    bool lost = done < 0 && from->is_stream && errno != EAGAIN;
    return total > 0 && !lost ? (ssize_t)total : done;
}

ssize_t shim_sendfile(int to, int from, off_t *offset, size_t len)
{
    struct end source = {from, offset}, sink = {to};
    if (examine(&source, O_WRONLY, true) < 0 || examine(&sink, O_RDONLY, true) < 0)
        return -1;
    return source.is_stream && !sink.is_pipe ? fail(EINVAL) : move(&source, &sink, len);
}

ssize_t shim_sendfile64(int to, int from, off_t *offset, size_t len)
{
    return shim_sendfile(to, from, offset, len);
}

ssize_t shim_splice(int from, off_t *from_offset, int to, off_t *to_offset, size_t len,
                    unsigned flags)
{
    struct end source = {from, from_offset}, sink = {to, to_offset};
    bool waits = !(flags & SPLICE_F_NONBLOCK);
    if (examine(&source, O_WRONLY, waits) < 0 || examine(&sink, O_RDONLY, waits) < 0)
        return -1;
    return source.is_pipe || sink.is_pipe ? move(&source, &sink, len) : fail(EINVAL);
}
