/* How much a connection does in one turn of the loop. */
#include "base/fd.h"
#include "base/layer.h"
#include "http/connection.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

enum { MANY = 1000, FEW = 100 };

struct rig {
    struct event_base *events;
    struct http *http;
    struct connection *connection;
    int client;
    size_t calls; /* of the handler and its hooks */
    struct buf received;
};

static void on_piece(void *context, struct bytes data)
{
    (void)data;
    ((struct rig *)context)->calls++;
}

static void on_end(void *context)
{
    (void)context;
}

/* Answers /now, and leaves the rest to the test. */
static void on_request(void *context, struct connection *connection, const struct http_head *head)
{
    struct rig *rig = context;
    rig->connection = connection;
    rig->calls++;
    if (strcmp(head->path, "/now") == 0)
        http_respond(connection, &(struct http_reply){204}, bytes_of(""));
    else
        http_accept(connection, &(struct http_hooks){on_piece, on_end, .context = rig});
}

static int set_up(void **state)
{
    static const struct http_limits limits = {10, UNLIMITED, UNLIMITED};
    struct rig *rig = *state = mem_alloc(sizeof *rig);
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    rig->events = event_base_new();
    rig->http = http_new(rig->events, &(struct http_options){&limits, on_request, NULL, rig});
    rig->client = ends[0];
    rig->received = buf_with_max(GIB);
    http_adopt(rig->http, ends[1]);
    return 0;
}

static int tear_down(void **state)
{
    AUTO_FREE struct rig *rig = *state;
    http_free(rig->http);
    event_base_free(rig->events);
    close(rig->client);
    buf_free(&rig->received);
    return 0;
}

static void send_all(struct rig *rig, const char *first, const char *repeated)
{
    AUTO_BUF text = buf_with_max(MIB);
    buf_add_text(&text, first);
    for (size_t i = 0; i < MANY; i++)
        buf_add_text(&text, repeated);
    assert_int_equal(fd_write_all(rig->client, text.data, text.len), 0);
}

static void turn(struct rig *rig)
{
    size_t before = rig->calls;
    event_base_loop(rig->events, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    assert_true(rig->calls - before < FEW);
    for (ssize_t len; (len = read(rig->client, buf_reserve(&rig->received, MIB), MIB)) > 0;)
        buf_commit(&rig->received, (size_t)len);
}

static void turn_often(struct rig *rig)
{
    for (size_t i = 0; i < MANY; i++)
        turn(rig);
}

static void pipelined_requests_take_many_turns_and_outlast_a_half_close(void **state)
{
    struct rig *rig = *state;
    send_all(rig, "", "GET /now HTTP/1.1\r\nHost: a\r\n\r\n");
    shutdown(rig->client, SHUT_WR);
    turn_often(rig);
    assert_int_equal(rig->calls, MANY);
}

static void tiny_chunks_take_many_turns(void **state)
{
    struct rig *rig = *state;
    send_all(rig, "PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n", "1\r\nx\r\n");
    turn_often(rig);
    assert_int_equal(rig->calls, 1 + MANY);
}

static void expect_no_copy(struct rig *rig, bool streamed, const char *ending)
{
    send_all(rig, "GET / HTTP/1.1\r\nHost: a\r\n\r\n", "");
    turn(rig);
    AUTO_BUF body = buf_with_max(GIB);
    char *data = memset(buf_reserve(&body, 4 * MIB), 'a', 4 * MIB);
    buf_commit(&body, 4 * MIB);
    const struct http_reply reply = {200, "text/plain"};
    if (streamed) {
        http_begin(rig->connection, &reply, HTTP_UNKNOWN_LENGTH);
        http_send_taking(rig->connection, &body);
        http_end(rig->connection);
    } else {
        http_respond_taking(rig->connection, &reply, &body);
    }
    assert_null(body.data);
    /* A copy would not show this. */
    data[4 * MIB - 1] = 'z';
    turn_often(rig);
    assert_true(rig->received.len > 4 * MIB);
    assert_string_equal(rig->received.data + rig->received.len - strlen(ending), ending);
}

static void a_taken_buffer_is_sent_from_where_it_lies(void **state)
{
    expect_no_copy(*state, false, "aaz");
    expect_no_copy(*state, true, "aaz\r\n0\r\n\r\n");
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(pipelined_requests_take_many_turns_and_outlast_a_half_close),
        WITH_RIG(tiny_chunks_take_many_turns),
        WITH_RIG(a_taken_buffer_is_sent_from_where_it_lies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
