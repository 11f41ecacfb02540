#include "sandbox/order.h"

#include "base/fd.h"

#include <stddef.h>
#include <string.h>

#define ORDER_MAX (96 * KIB)

_Static_assert(ORDER_FDS <= FD_MESSAGE_MAX, "an order's descriptors fit one message");

struct order order_new(enum order_kind kind)
{
    struct order order = {.kind = kind, .plan = plan_new()};
    for (size_t i = 0; i < ORDER_FDS; i++)
        order.fds[i] = -1;
    return order;
}

void order_free(struct order *order)
{
    fd_close_each(order->fds, ORDER_FDS);
    plan_free(&order->plan);
}

int order_send(int socket, const struct order *order, struct err *err)
{
    AUTO_BUF message = buf_with_max(ORDER_MAX);
    buf_add(&message, &order->kind, sizeof order->kind);
    plan_encode(&order->plan, &message);
    if (message.overflowed)
        return err_refuse(err, ERR_INVALID,
                          "the sandbox's writable and guarded paths are too long");
    int rc = fd_send(socket, message.data, message.len, order->fds, ORDER_FDS);
    return rc < 0 ? err_set(err, rc, "reach a helper process: %s", strerror(-rc)) : 0;
}

int order_receive(int socket, struct order *order)
{
    char message[ORDER_MAX];
    ssize_t len = fd_receive(socket, message, sizeof message, order->fds, ORDER_FDS);
    if (len < (ssize_t)sizeof order->kind)
        return len < 0 ? (int)len : -EPIPE;
    memcpy(&order->kind, message, sizeof order->kind);
    size_t head = sizeof order->kind;
    int rc = plan_decode((struct bytes){message + head, (size_t)len - head}, &order->plan);
    explicit_bzero(message, (size_t)len); /* a template's later forks see its stack */
    return rc;
}

int report_send(int socket, const struct report *report, const int *fds, size_t count)
{
    return fd_send(socket, report, offsetof(struct report, text) + strlen(report->text), fds,
                   count);
}

void report_failure(int socket, int code, const struct err *err)
{
    struct report report = {.kind = REPORT_FAILED, .value = code};
    memcpy(report.text, err->text, strnlen(err->text, sizeof report.text - 1));
    report_send(socket, &report, NULL, 0);
}

int report_receive(int socket, struct report *report, int *fds, size_t count)
{
    *report = (struct report){0};
    ssize_t len = fd_receive(socket, report, sizeof *report - 1, fds, count);
    return len > 0 ? 0 : len < 0 ? (int)len : -EPIPE;
}
