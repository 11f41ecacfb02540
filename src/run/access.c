#include "run/access.h"

#include "base/fd.h"
#include "pool/box.h"

#include <fcntl.h>

struct access {
    void (*opened)(void *context);
    void *context;
    bool has_terminal;
    struct pty_size size;
    struct box *box; /* these two are NULL unless it is open */
    struct ports *ports;
};

struct access *access_new(const struct pty_size *terminal, void (*opened)(void *context),
                          void *context)
{
    struct access *access = mem_alloc(sizeof *access);
    *access = (struct access){opened, context, terminal != NULL};
    if (terminal)
        access->size = *terminal;
    return access;
}

void access_free(struct access *access)
{
    free(access);
}

bool access_has_terminal(const struct access *access)
{
    return access && access->has_terminal;
}

void access_resize(struct access *access, struct pty_size size)
{
    access->size = size;
    if (access->box)
        box_streams_resize(box_streams(access->box), size);
}

struct errand *access_connect(struct access *access, uint16_t port, errand_done *done,
                              void *context)
{
    return access->ports ? ports_connect(access->ports, port, done, context) : NULL;
}

int access_give_terminal(const struct access *access, struct box *box, int ends[PTY_ENDS])
{
    AUTO_FD inner = fcntl(ends[PTY_INNER], F_DUPFD_CLOEXEC, 0);
    int rc = inner < 0 ? -errno : box_streams_use_terminal(box_streams(box), ends);
    if (rc < 0)
        return rc;
    box_streams_resize(box_streams(box), access->size);
    frame_stream_attach(box_channel(box), fd_take(&inner));
    frame_stream_begin(box_channel(box), "terminal");
    frame_stream_send(box_channel(box));
    return 0;
}

void access_open(struct access *access, const struct ports_owner *owner)
{
    access->box = owner->box;
    access->ports = ports_new(owner);
    if (access->opened)
        access->opened(access->context);
}

void access_close(struct access *access)
{
    if (access->box)
        box_streams_shut(box_streams(mem_take(&access->box)));
    ports_free(mem_take(&access->ports));
}
