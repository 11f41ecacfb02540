#include "base/err.h"
#include "base/fd.h"
#include "base/frame.h"
#include "base/path.h"
#include "base/text.h"
#include "io/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static void a_buffer_stops_at_its_maximum(void **state)
{
    (void)state;
    AUTO_BUF buf = buf_with_max(4);
    assert_int_equal(buf_add_text(&buf, "abc"), 0);
    assert_int_equal(buf_add_text(&buf, "de"), -EMSGSIZE);
    assert_int_equal(buf_printf(&buf, "%d", 7), 0);
    assert_string_equal(buf.data, "abc7");
    assert_true(buf.overflowed);
}

static void bad_bytes_become_replacement_characters(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"caf\xc3\xa9", "caf\xc3\xa9"},
        {"a\xffz", "a\xef\xbf\xbdz"},
        {"\xe2\x82z", "\xef\xbf\xbdz"},
        {"\xc0\xaf", "\xef\xbf\xbd\xef\xbf\xbd"},
        {"\xed\xa0\x80", "\xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUF clean = buf_with_max(64);
        text_add_clean(&clean, cases[i][0], strlen(cases[i][0]));
        assert_string_equal(clean.data, cases[i][1]);
    }
}

static void escaped_text_cannot_move_a_cursor(void **state)
{
    (void)state;
    static const char text[] = "a\x1b[2J\n\xc2\x9b\xff\xc3\xa9";
    AUTO_BUF escaped = buf_with_max(64);
    text_add_escaped(&escaped, text, strlen(text));
    assert_string_equal(escaped.data, "a\\x1b[2J\\n\\u009b\\xff\xc3\xa9");
}

static void paths_are_compared_by_whole_names(void **state)
{
    (void)state;
    assert_true(path_within("/a/b", "/a"));
    assert_true(path_within("/a", "/"));
    assert_false(path_within("/ab", "/a"));
    assert_true(path_is_plain("a/...b/c"));
    static const char *const refused[] = {"", "/a", "a/", "a//b", "..", "a/../b", "./a"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(path_is_plain(refused[i]));
    AUTO_FREE char *joined = path_absolute("/a/", "./b//../c/");
    assert_string_equal(joined, "/a/b/../c");
}

static void a_frame_is_read_only_when_whole(void **state)
{
    (void)state;
    AUTO_BUF buf = buf_with_max(256);
    size_t mark = frame_begin(&buf, "done");
    frame_add_number(&buf, "exit_code", -3);
    frame_end(&buf, mark);
    struct frame frame;
    for (size_t len = 0; len < buf.len; len++)
        assert_int_equal(frame_parse((struct bytes){buf.data, len}, 256, &frame), 0);
    assert_int_equal(frame_parse(buf_bytes(&buf), 8, &frame), -EMSGSIZE);
    assert_int_equal(frame_parse(buf_bytes(&buf), 256, &frame), buf.len);
    assert_int_equal(frame_get_number(&frame, "exit_code", 0), -3);
    buf.data[12]++;
    assert_int_equal(frame_parse(buf_bytes(&buf), 256, &frame), -EBADMSG);
}

/* A property, over seeded sizes and ways of splitting the stream. */
static void truncation_keeps_head_and_tail(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        char stream[400];
        size_t len = (size_t)rand_r(&seed) % sizeof stream, limit = 1 + (size_t)rand_r(&seed) % 200;
        for (size_t i = 0; i < len; i++)
            stream[i] = (char)('a' + rand_r(&seed) % 26);
        CLEANUP(capture_free) struct capture capture = capture_new(limit);
        for (size_t at = 0, step; at < len; at += step) {
            step = 1 + (size_t)rand_r(&seed) % (len - at);
            capture_add(&capture, (struct bytes){stream + at, step});
        }
        AUTO_BUF expected = buf_with_max(1024);
        size_t tail = len > limit ? limit / 2 : 0;
        buf_add(&expected, stream, len > limit ? limit - tail : len);
        if (len > limit)
            buf_printf(&expected, "\n[... %zu bytes truncated ...]\n", len - limit);
        buf_add(&expected, stream + len - tail, tail);
        AUTO_BUF room = {0};
        assert_true(bytes_equal(capture_bytes(&capture, &room), buf_text(&expected)));
        assert_int_equal(capture_is_cut(&capture), len > limit);
    }
}

static void removing_a_tree_follows_no_link_and_fears_no_depth(void **state)
{
    (void)state;
    char top[] = "/tmp/fumehood-unit-XXXXXX";
    assert_non_null(mkdtemp(top));
    AUTO_FD base = open(top, O_PATH | O_CLOEXEC);
    assert_int_equal(path_make_dirs(base, "canary/kept", 0700), 0);
    assert_int_equal(mkdirat(base, "tree", 0700), 0);
    assert_int_equal(symlinkat("../canary", base, "tree/link"), 0);
    AUTO_FD dir = openat(base, "tree", O_RDONLY | O_CLOEXEC);
    for (int depth = 0; depth < 3000; depth++) {
        assert_int_equal(mkdirat(dir, "d", 0700), 0);
        int next = openat(dir, "d", O_RDONLY | O_CLOEXEC);
        assert_int_equal(fchmod(dir, 0), 0);
        fd_close(&dir);
        dir = next;
    }
    assert_int_equal(fd_remove_tree(base, "tree"), 0);
    assert_int_equal(faccessat(base, "tree", F_OK, 0), -1);
    assert_int_equal(faccessat(base, "canary/kept", F_OK, 0), 0);
    assert_int_equal(fd_remove_tree(AT_FDCWD, top), 0);
}

static void a_failure_is_negative_whatever_its_code(void **state)
{
    (void)state;
    struct err err;
    assert_int_equal(err_set(&err, EBUSY, "busy"), -EBUSY);
    assert_int_equal(err_wrap(&err, -EBUSY, "more"), -EBUSY);
    assert_int_equal(err_wrap(&err, 0, "more"), -EIO);
    errno = 0;
    assert_int_equal(err_sys(NULL, "nothing"), -EIO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_is_negative_whatever_its_code),
        cmocka_unit_test(a_buffer_stops_at_its_maximum),
        cmocka_unit_test(bad_bytes_become_replacement_characters),
        cmocka_unit_test(escaped_text_cannot_move_a_cursor),
        cmocka_unit_test(paths_are_compared_by_whole_names),
        cmocka_unit_test(a_frame_is_read_only_when_whole),
        cmocka_unit_test(truncation_keeps_head_and_tail),
        cmocka_unit_test(removing_a_tree_follows_no_link_and_fears_no_depth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
