#include "cli/published.h"

#include "base/fd.h"
#include "http/parse.h"
#include "io/tcp.h"

#include <string.h>

static bool parse_port(struct bytes text, uint16_t *port)
{
    uint64_t number = 0;
    bool is_port = http_parse_number(text, &number) && number <= UINT16_MAX;
    *port = (uint16_t)number;
    return is_port;
}

static int open_one(const char *flag, struct published_port *out, struct err *err)
{
    const char *colon = strchr(flag, ':');
    uint16_t asked;
    if (!parse_port((struct bytes){flag, strcspn(flag, ":")}, &asked) ||
        !parse_port(bytes_of(colon ? colon + 1 : flag), &out->port) || !out->port)
        return err_refuse(err, ERR_INVALID,
                          "give PORT or HOST_PORT:PORT, each up to 65535; the address is always "
                          "127.0.0.1");
    uint16_t host_port = asked;
    if ((out->listener = tcp_listen_on_loopback(&host_port, err)) < 0)
        return out->listener;
    if (!asked)
        err_log("port %u is at http://127.0.0.1:%u", out->port, host_port);
    return 0;
}

int published_open(const struct strlist *flags, struct published *out, struct err *err)
{
    if (flags->count > PUBLISHED_MAX)
        return err_refuse(err, ERR_INVALID, "--publish: at most %d ports", PUBLISHED_MAX);
    for (; out->count < flags->count; out->count++) {
        int rc = open_one(flags->items[out->count], &out->ports[out->count], err);
        if (rc < 0)
            return err_wrap(err, rc, "--publish %s", flags->items[out->count]);
    }
    return 0;
}

void published_close(struct published *published)
{
    while (published->count)
        fd_close(&published->ports[--published->count].listener);
}
