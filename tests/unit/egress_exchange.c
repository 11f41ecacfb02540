/* What passes on a connection, however its bytes are divided. Nothing here opens a socket. */
#include "egress/exchange.h"
#include "egress/tally.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define AUTO_EXCHANGE CLEANUP(exchange_free) struct exchange
#define POST "POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\n"
#define POSTED "POST / HTTP/1.1\r\nHost: a.test\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define CLOSE "Connection: close\r\n\r\n"
#define WEB "CONNECT a.test:443 HTTP/1.1\r\n\r\n"
#define OTHER "CONNECT a.test:8000 HTTP/1.1\r\n\r\n"
#define SMUGGLED "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"

static enum verdict feed(struct exchange *exchange, struct bytes input, size_t step)
{
    enum verdict verdict = VERDICT_ALLOWED;
    for (size_t at = 0; at < input.len && verdict == VERDICT_ALLOWED; at += step) {
        size_t len = input.len - at < step ? input.len - at : step;
        verdict = exchange_from_client(exchange, (struct bytes){input.data + at, len});
        if (verdict == VERDICT_ALLOWED && !exchange_wants_client(exchange))
            verdict = exchange_connected(exchange);
    }
    return verdict;
}

/* `passed` is what the server gets; NULL for a refusal that lets no whole line through. */
static void expect(struct bytes input, enum verdict verdict, const char *passed)
{
    static const size_t steps[] = {1, 7, EXCHANGE_INPUT_MAX};
    for (size_t i = input.len > KIB ? 2 : 0; i < COUNT_OF(steps); i++) {
        AUTO_EXCHANGE exchange;
        exchange_init(&exchange, NULL);
        enum verdict got = feed(&exchange, input, steps[i]);
        const char *text = buf_text(&exchange.to_server);
        if (got != verdict || (passed ? strcmp(text, passed) != 0 : strstr(text, "1\r\n") != NULL))
            fail_msg("by %zu: %s\ngave %d and: %s", steps[i], input.data, got, text);
    }
}

static void one_request_passes_and_nothing_after_it(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {POST "Proxy-Authorization: x\r\nConnection: keep-alive\r\n\r\n" SMUGGLED, POSTED CLOSE},
        {POST "Content-Length: 2\r\n\r\nhi" SMUGGLED, POSTED "Content-Length: 2\r\n" CLOSE "hi"},
        {POST CHUNKED "\r\nA\r\n0123456789\r\n0\r\n\r\n" SMUGGLED,
         POSTED CHUNKED CLOSE "A\r\n0123456789\r\n0\r\n\r\n"},
        {POST "Content-Type: a\r\nContent-Type: b\n\r\n",
         POSTED "Content-Type: a\r\nContent-Type: b\r\n" CLOSE},
        {POST "Upgrade: h2c\r\n\r\n" SMUGGLED, POSTED CLOSE},
        {POST "Upgrade: websocket\r\n\r\n" SMUGGLED,
         POSTED "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"},
        {"GET HTTP://b.test@A.Test.?q HTTP/1.0\n\n",
         "GET /?q HTTP/1.0\r\nHost: a.test:80\r\n" CLOSE},
        {WEB POSTED "\r\n" SMUGGLED, POSTED CLOSE},
        {OTHER POSTED "\r\n" SMUGGLED, POSTED CLOSE},
        {OTHER "SSH-2.0-x y\r\nmore", "SSH-2.0-x y\r\nmore"},
        {OTHER "ping", "ping"},
        {OTHER "\x01\x02", "\x01\x02"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(bytes_of(cases[i][0]), VERDICT_ALLOWED, cases[i][1]);
}

static void another_host_header_is_refused(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "GET http://a.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n",
        "GET http://a.test/ HTTP/1.1\r\nhOST:a.test:81\r\n\r\n",
        "GET http://a.test/ HTTP/1.1\r\nHost: a.test@b.test\r\n\r\n",
        "GET http://a.test/ HTTP/1.1\r\nHost:\r\n\r\n",
        WEB SMUGGLED,
        OTHER SMUGGLED,
        OTHER "GET / HTTP/1.0\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(bytes_of(cases[i]), VERDICT_WRONG_NAME, NULL);
}

static void what_two_readers_could_disagree_on_is_refused(void **state)
{
    (void)state;
    static const char *const cases[] = {
        POST "Host: b.test\r\n\r\n",
        POST "Host : b.test\r\n\r\n",
        POST "X: y\r\n Host: b.test\r\n\r\n",
        POST "X: y\rHost: b.test\r\n\r\n",
        POST "Content-Length: 1\r\nContent-Length: 50\r\n\r\n",
        POST "Content-Length: 50\r\n" CHUNKED "\r\n",
        POST "Content-Length: +5\r\n\r\n",
        POST "Content-Length: 18446744073709551617\r\n\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n\r\n",
        "POST http://a.test/ HTTP/1.0\r\n" CHUNKED "\r\n",
        "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET https://a.test/ HTTP/1.1\r\n\r\n",
        "CONNECT a.test HTTP/1.1\r\n\r\n",
        "\x05\x01",
        WEB "SSH-2.0-x\r\n",
        WEB "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        WEB "\x15\x03\x01",
        OTHER "\r\n" SMUGGLED,
        OTHER "get\t/\thttp/1.1\nHost: b.test\n\n",
        OTHER "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(bytes_of(cases[i]), VERDICT_MALFORMED, NULL);
    AUTO_FREE char *endless = mem_printf(POST "X: %070000d", 0);
    expect(bytes_of(endless), VERDICT_MALFORMED, NULL);

    static const char *const chunks[] = {"1;x\r\n",        "1\nx",         "1\r\nxx",
                                         "\r\n",           "0\r\nHost: b", "fffffffffffffffff1\r\n",
                                         "1000000000\r\n", "1 \r\n",       "0\r\n\n"};
    for (size_t i = 0; i < COUNT_OF(chunks); i++) {
        AUTO_FREE char *input = mem_printf(POST CHUNKED "\r\n%s", chunks[i]);
        for (size_t step = 1; step <= KIB; step *= KIB) {
            AUTO_EXCHANGE exchange;
            exchange_init(&exchange, NULL);
            assert_int_equal(feed(&exchange, bytes_of(input), step), VERDICT_MALFORMED);
        }
    }
}

static void add_number(struct buf *buf, size_t width, size_t value)
{
    while (width--)
        buf_add(buf, &(uint8_t){(uint8_t)(value >> 8 * width)}, 1);
}

/* A ClientHello with one server_name extension for each name, in records of `record` bytes. */
static void add_hello(struct buf *out, const char *const *names, size_t record)
{
    AUTO_BUF extensions = buf_with_max(KIB);
    for (; *names; names++) {
        size_t len = strlen(*names);
        add_number(&extensions, 4, len + 5);
        add_number(&extensions, 2, len + 3);
        add_number(&extensions, 3, len);
        buf_add_text(&extensions, *names);
    }
    static const char start[] = "\3\3"
                                "0123456789abcdef0123456789abcdef\0\0\2\x13\1\1";
    AUTO_BUF message = buf_with_max(KIB);
    add_number(&message, 4, 1 << 24 | (sizeof start + 2 + extensions.len));
    buf_add(&message, start, sizeof start);
    add_number(&message, 2, extensions.len);
    buf_add(&message, extensions.data, extensions.len);
    for (size_t at = 0; at < message.len; at += record) {
        size_t len = message.len - at < record ? message.len - at : record;
        buf_add_text(out, "\x16\3\1");
        add_number(out, 2, len);
        buf_add(out, message.data + at, len);
    }
}

static void the_tls_name_is_found_in_any_fragments(void **state)
{
    (void)state;
    static const struct {
        const char *opening;
        const char *names[3];
        enum verdict verdict;
    } cases[] = {
        {WEB, {"a.test"}, VERDICT_ALLOWED},
        {OTHER, {"A.TEST."}, VERDICT_ALLOWED},
        {"CONNECT 11.0.0.1:443 HTTP/1.1\r\n\r\n", {NULL}, VERDICT_ALLOWED},
        {"CONNECT 11.0.0.1:443 HTTP/1.1\r\n\r\n", {"b.test"}, VERDICT_WRONG_NAME},
        {WEB, {"b.test"}, VERDICT_WRONG_NAME},
        {OTHER, {"x.a.test"}, VERDICT_WRONG_NAME},
        {WEB, {"a.test:443"}, VERDICT_WRONG_NAME},
        {WEB, {NULL}, VERDICT_WRONG_NAME},
        {WEB, {"a.test", "b.test"}, VERDICT_MALFORMED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t record = 1; record < KIB; record *= 5) {
            AUTO_BUF input = buf_with_max(8 * KIB);
            buf_add_text(&input, cases[i].opening);
            add_hello(&input, cases[i].names, record);
            AUTO_EXCHANGE exchange;
            exchange_init(&exchange, NULL);
            assert_int_equal(feed(&exchange, buf_bytes(&input), record), cases[i].verdict);
            size_t hello_len = input.len - strlen(cases[i].opening);
            assert_int_equal(exchange.to_server.len, cases[i].verdict ? 0 : hello_len);
        }
    }
}

/* How much reaches the server, or -1 for a refusal. */
static ssize_t passed_after(const char *opening, const char *greeting, struct bytes first)
{
    AUTO_EXCHANGE exchange;
    exchange_init(&exchange, NULL);
    feed(&exchange, bytes_of(opening), KIB);
    exchange_from_server(&exchange, bytes_of(greeting));
    return feed(&exchange, first, 1) == VERDICT_ALLOWED ? (ssize_t)exchange.to_server.len : -1;
}

static void a_length_is_not_taken_for_tls_nor_tls_for_a_length(void **state)
{
    (void)state;
    char mongodb[] = "?\1\0\0\1\0\0\0\0\0\0\0\xdd\7\0\0";
    for (mongodb[0] = 20; mongodb[0] <= 24; mongodb[0]++) {
        assert_int_equal(passed_after(OTHER, "", (struct bytes){mongodb, 16}), 16);
        assert_int_equal(passed_after(WEB, "", (struct bytes){mongodb, 16}), -1);
    }
    static const char before[][8] = {"\x15\0\0\0\2\1\x5a", "\x16\0\0\0\0\x16\3", "\x17\3\1\0\2ab"};
    for (size_t i = 0; i < COUNT_OF(before); i++)
        assert_true(passed_after(OTHER, "", (struct bytes){before[i], 7}) <= 0);
    AUTO_BUF hello = buf_with_max(KIB);
    add_hello(&hello, (const char *[]){"b.test", NULL}, KIB);
    char copy[KIB];
    memcpy(copy, buf_text(&hello), hello.len);
    for (copy[1] = 0; copy[1] < 16; copy[1]++)
        assert_int_equal(passed_after(OTHER, "", (struct bytes){copy, hello.len}), -1);
    assert_int_equal(passed_after(WEB, "welcome", buf_bytes(&hello)), -1);
    assert_int_equal(passed_after(OTHER, "welcome", buf_bytes(&hello)), hello.len);
}

static void the_client_is_told_that_the_answer_is_the_last(void **state)
{
    (void)state;
    AUTO_EXCHANGE exchange;
    exchange_init(&exchange, NULL);
    feed(&exchange, bytes_of(POST "\r\n"), KIB);
    for (const char *c = "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nKeep-Alive: 5\r\n\r\nhi"; *c;
         c++)
        assert_int_equal(exchange_from_server(&exchange, (struct bytes){c, 1}), VERDICT_ALLOWED);
    assert_string_equal(exchange.to_client.data,
                        "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\n" CLOSE "hi");
}

static void a_websocket_opens_only_once_the_server_agrees(void **state)
{
    (void)state;
    for (int agrees = 0; agrees <= 1; agrees++) {
        AUTO_EXCHANGE exchange;
        exchange_init(&exchange, NULL);
        feed(&exchange, bytes_of(POST "Upgrade: WebSocket\r\n\r\n"), KIB);
        exchange_from_server(&exchange,
                             bytes_of(agrees ? "HTTP/1.1 101 \r\n\r\n" : "HTTP/1.1 200 \r\n\r\n"));
        feed(&exchange, bytes_of("frame"), KIB);
        assert_int_equal(bytes_contain(buf_bytes(&exchange.to_server), "frame"), agrees);
    }
}

static void a_full_tally_refuses_until_the_next_round(void **state)
{
    (void)state;
    int fd = tally_create();
    struct tally *tally = tally_map(fd);
    assert_true(ftruncate(fd, 0) < 0);
    close(fd);
    struct target target = {.host = "a.test"};
    const size_t fit = TALLY_RECORD_MAX / (TALLY_ROW_JSON + strlen(target.host));
    for (target.port = 1; target.port <= fit; target.port++)
        assert_non_null(tally_note(tally, &target, VERDICT_ALLOWED));
    assert_null(tally_note(tally, &target, VERDICT_ALLOWED));

    /* As a proxy that had been taken over might leave it. */
    tally->used = UINT32_MAX;
    tally->rows[0].verdict = UINT32_MAX;
    memset(tally->rows[0].host, '\x1b', TARGET_HOST_SIZE);
    memset(tally->rows[1].host, 'x', TARGET_HOST_SIZE);
    size_t taken = 0;
    struct tally_entry entry;
    for (size_t cursor = 0; tally_take(tally, &cursor, &entry); taken++) {
        assert_true(entry.verdict < VERDICT_COUNT && !strchr(entry.target.host, '\x1b'));
        assert_true(strlen(entry.target.host) < TARGET_HOST_SIZE);
    }
    assert_int_equal(taken, fit);
    assert_int_equal(tally_end_round(tally), 1);

    tally->used = TALLY_ROWS;
    assert_non_null(tally_note(tally, &target, VERDICT_ALLOWED));
    tally_unmap(tally);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_request_passes_and_nothing_after_it),
        cmocka_unit_test(another_host_header_is_refused),
        cmocka_unit_test(what_two_readers_could_disagree_on_is_refused),
        cmocka_unit_test(the_tls_name_is_found_in_any_fragments),
        cmocka_unit_test(a_length_is_not_taken_for_tls_nor_tls_for_a_length),
        cmocka_unit_test(the_client_is_told_that_the_answer_is_the_last),
        cmocka_unit_test(a_websocket_opens_only_once_the_server_agrees),
        cmocka_unit_test(a_full_tally_refuses_until_the_next_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
