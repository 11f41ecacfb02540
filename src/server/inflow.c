#include "server/inflow.h"

#include "io/loop.h"

#include <sys/socket.h>

/* Far more than one piece of a body, after which the client is held back. */
#define PENDING_MAX MIB

struct inflow {
    struct api_call *call;
    void (*over)(struct api_call *call);
    struct event *writable;
    struct buf pending;
    bool ended; /* nothing more will be written than is pending */
};

/* Returns how much is dealt with. */
static size_t write_some(struct inflow *inflow, struct bytes data)
{
    ssize_t len = send(event_get_fd(inflow->writable), data.data, data.len, MSG_NOSIGNAL);
    if (len >= 0 || errno == EAGAIN)
        return len < 0 ? 0 : (size_t)len;
    inflow_end(inflow);
    return data.len;
}

static void follow_pending(struct inflow *inflow)
{
    if (inflow->pending.len)
        event_add(inflow->writable, NULL);
    if (api_connection(inflow->call))
        http_pause_body(api_connection(inflow->call), inflow->pending.len > 0);
}

static void on_writable(int fd, short what, void *context)
{
    (void)what;
    struct inflow *inflow = context;
    if (inflow->pending.len)
        buf_consume(&inflow->pending, write_some(inflow, buf_bytes(&inflow->pending)));
    follow_pending(inflow);
    if (inflow->pending.len || !inflow->ended)
        return;
    event_del(inflow->writable);
    shutdown(fd, SHUT_WR);
    if (inflow->over)
        inflow->over(inflow->call);
}

struct inflow *inflow_new(struct api_call *call, int fd, void (*over)(struct api_call *call))
{
    struct inflow *inflow = mem_alloc(sizeof *inflow);
    *inflow = (struct inflow){call, over, .pending = buf_with_max(PENDING_MAX)};
    inflow->writable = loop_event(api_site(call)->events, fd, EV_WRITE, on_writable, inflow);
    return inflow;
}

void inflow_free(struct inflow *inflow)
{
    if (!inflow)
        return;
    loop_drop(&inflow->writable);
    buf_free(&inflow->pending);
    free(inflow);
}

void inflow_add(struct inflow *inflow, struct bytes data)
{
    if (inflow->ended || !data.len)
        return;
    size_t done = inflow->pending.len ? 0 : write_some(inflow, data);
    if (done < data.len && buf_add(&inflow->pending, data.data + done, data.len - done) < 0)
        abort();
    follow_pending(inflow);
}

/* A socket that is still connecting is not writable, and to shut it then would call that off. */
void inflow_end(struct inflow *inflow)
{
    if (!inflow->ended)
        event_add(inflow->writable, NULL);
    inflow->ended = true;
}
