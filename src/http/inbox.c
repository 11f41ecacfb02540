#include "http/inbox.h"

#include "base/clock.h"
#include "io/loop.h"

#include <errno.h>
#include <sys/socket.h>

#define READ_SIZE (64 * KIB)
#define HANG_UP_CHECK_MS 50

struct inbox {
    struct event *readable, *check;
    struct buf data;
    size_t used;
};

struct inbox *inbox_new(struct event_base *events, int fd, event_callback_fn readable,
                        event_callback_fn check, void *context)
{
    struct inbox *inbox = mem_alloc(sizeof *inbox);
    inbox->readable = loop_event(events, fd, EV_READ | EV_PERSIST, readable, context);
    inbox->check = loop_event(events, -1, EV_PERSIST, check, context);
    inbox->data = buf_with_max(2 * READ_SIZE);
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    event_free(inbox->readable);
    event_free(inbox->check);
    buf_free(&inbox->data);
    free(inbox);
}

ssize_t inbox_receive(struct inbox *inbox)
{
    char data[READ_SIZE];
    ssize_t len = recv(event_get_fd(inbox->readable), data, sizeof data, 0);
    if (len > 0)
        buf_add(&inbox->data, data, (size_t)len);
    return len < 0 ? -errno : len;
}

struct bytes inbox_unread(const struct inbox *inbox)
{
    return (struct bytes){buf_text(&inbox->data) + inbox->used, inbox->data.len - inbox->used};
}

void inbox_skip(struct inbox *inbox, size_t len)
{
    inbox->used += len;
}

void inbox_watch(struct inbox *inbox)
{
    buf_consume(&inbox->data, inbox->used);
    inbox->used = 0;
    if (!inbox->data.len)
        buf_free(&inbox->data);
    bool has_room = inbox->data.len < READ_SIZE;
    if (has_room == (bool)event_pending(inbox->readable, EV_READ, NULL))
        return;
    struct timeval interval = clock_interval(HANG_UP_CHECK_MS);
    event_add(has_room ? inbox->readable : inbox->check, has_room ? NULL : &interval);
    event_del(has_room ? inbox->check : inbox->readable);
}
