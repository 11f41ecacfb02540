#include "server/live_run.h"

#include "base/fd.h"
#include "base/member.h"
#include "server/inflow.h"
#include "server/replica.h"

#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#define LINE_MAX_BYTES (128 * KIB)

struct live_runs {
    LIST_HEAD(, live_run) all;
};

struct live_run {
    LIST_ENTRY(live_run) link;
    const struct tenant *tenant;
    char *id; /* it names this replica, as a session's does */
    struct access *access;
    int input[2]; /* ours, and the engine's */
    struct inflow *inflow;
    struct buf line;
};

struct live_runs *live_runs_new(void)
{
    return mem_alloc(sizeof(struct live_runs));
}

struct access *live_runs_find(const struct live_runs *runs, const struct tenant *tenant,
                              const char *id)
{
    for (const struct live_run *run = LIST_FIRST(&runs->all); run; run = LIST_NEXT(run, link))
        if (run->tenant == tenant && strcmp(run->id, id) == 0)
            return run->access;
    return NULL;
}

int live_run_new(struct api_call *call, struct request *request, void (*started)(void *call),
                 struct live_run **out, struct err *err)
{
    if (request->input.data)
        return err_refuse(err, ERR_INVALID, "on an upgraded connection, input is sent as events");
    int input[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, input) < 0)
        return err_sys(err, "make the run's input");
    char uuid[CODEC_UUID_SIZE];
    codec_uuid(uuid);
    AUTO_FREE char *prefix = replica_id_prefix(api_site(call)->replica, api_tenant(call));
    const struct pty_size *size = &api_body(call)->terminal;
    struct live_run *run = *out = mem_alloc(sizeof *run);
    *run = (struct live_run){
        .tenant = api_tenant(call),
        .id = mem_printf("%s%s", prefix ? prefix : "", uuid),
        .access = access_new(size->rows ? size : NULL, started, call),
        .input = {input[0], input[1]},
        .inflow = inflow_new(call, input[0], NULL),
        .line = buf_with_max(LINE_MAX_BYTES),
    };
    LIST_INSERT_HEAD(&api_site(call)->live_runs->all, run, link);
    request->access = run->access;
    request->pass_input = true;
    request->input_fd = input[1];
    return 0;
}

void live_run_free(struct live_run *run)
{
    if (!run)
        return;
    LIST_REMOVE(run, link);
    inflow_free(run->inflow);
    fd_close_each(run->input, 2);
    access_free(run->access);
    buf_free(&run->line);
    free(run->id);
    free(run);
}

const char *live_run_id(const struct live_run *run)
{
    return run->id;
}

static bool take_event(struct live_run *run, const json_t *event)
{
    if (member_is(event, "event", "input_end")) {
        live_run_end_input(run);
        return true;
    }
    struct pty_size size;
    if (member_is(event, "event", "resize") && body_read_size(event, &size)) {
        access_resize(run->access, size);
        return true;
    }
    const char *base64 = member_text(event, "data_base64");
    AUTO_BUF data = buf_with_max(LINE_MAX_BYTES);
    if (!member_is(event, "event", "input") || !base64 ||
        codec_add_unbase64(&data, bytes_of(base64)) < 0)
        return false;
    inflow_add(run->inflow, buf_bytes(&data));
    return true;
}

/* An empty line only keeps a proxy from closing the connection. */
static bool take_line(struct live_run *run)
{
    bool is_empty = strspn(buf_text(&run->line), "\r\n") == run->line.len;
    json_auto_t *event = is_empty ? NULL : json_loadb(run->line.data, run->line.len, 0, NULL);
    buf_truncate(&run->line, 0);
    return is_empty || take_event(run, event);
}

bool live_run_take(struct live_run *run, struct bytes data)
{
    while (data.len) {
        const char *end = memchr(data.data, '\n', data.len);
        size_t len = end ? (size_t)(end - data.data) + 1 : data.len;
        if (buf_add(&run->line, data.data, len) < 0 || (end && !take_line(run)))
            return false;
        data = (struct bytes){data.data + len, data.len - len};
    }
    return true;
}

void live_run_end_input(struct live_run *run)
{
    inflow_end(run->inflow);
}
