/* Our base64 and our unescaping, against libsodium's and jansson's. */
#include "server/body.h"

#include <setjmp.h>
#include <sodium.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define ROUNDS 50000

static uint32_t next_number(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33);
}

static void add_some(struct buf *text, const char *const *pieces, size_t count)
{
    buf_add_text(text, "");
    for (unsigned left = next_number() % 8; left; left--)
        buf_add_text(text, pieces[next_number() % count]);
}

static void base64_is_encoded_as_libsodium_does(void **unused)
{
    (void)unused;
    char data[300], theirs[404];
    for (size_t len = 0; len < sizeof data; len++) {
        json_auto_t *ours = codec_json_base64((struct bytes){data, len});
        sodium_bin2base64(theirs, sizeof theirs, (unsigned char *)data, len,
                          sodium_base64_VARIANT_ORIGINAL);
        assert_string_equal(json_string_value(ours), theirs);
        data[len] = (char)next_number();
    }
}

static void base64_is_decoded_as_libsodium_does(void **unused)
{
    (void)unused;
    static const char *const pieces[] = {
        "QUJD", "+/9z", "Q", "w", "QQ==", "QUI=", "=", "\n", "\r", "QR==", "-", " "};
    unsigned accepted = 0;
    for (int i = 0; i < ROUNDS; i++) {
        AUTO_BUF text = buf_with_max(KIB);
        add_some(&text, pieces, COUNT_OF(pieces));
        unsigned char theirs[KIB];
        size_t len;
        bool good = sodium_base642bin(theirs, sizeof theirs, text.data, text.len, "\r\n", &len,
                                      NULL, sodium_base64_VARIANT_ORIGINAL) == 0;
        assert_int_equal(codec_unbase64(text.data, buf_bytes(&text)),
                         good ? (ssize_t)len : -EINVAL);
        assert_memory_equal(text.data, theirs, good ? len : 0);
        accepted += good;
    }
    assert_in_range(accepted, ROUNDS / 10, ROUNDS / 2);
}

/* Long enough that jansson is spared it. */
static void a_long_string_is_read_as_jansson_would(void **unused)
{
    (void)unused;
    static const char *const pieces[] = {
        "plain text", "a",       "\\n",     "\\\\",    "\\\"",           "\\/",      "\\u0000",
        "\\u00E9",    "\\u20ac", "\\ud83d", "\\ude00", "\\ud83d\\ude00", "\xc3\xa9", "\xc3",
        "\\",         "\\u12",   "\t",      "\"",      "\x7f",           ":{"};
    unsigned accepted = 0;
    for (int i = 0; i < ROUNDS / 10; i++) {
        AUTO_BUF text = buf_with_max(8 * KIB);
        buf_printf(&text, "{\"filename\":\"%200d\",\"code\" : \"%*d", 1, 2048 + i % 8, 2);
        add_some(&text, pieces, COUNT_OF(pieces));
        buf_add_text(&text, "\"}");
        json_auto_t *theirs = json_loadb(text.data, text.len, JSON_ALLOW_NUL, NULL);
        const json_t *code = json_object_get(theirs, "code");
        struct body body;
        struct err err;
        assert_int_equal(body_read(&text, BODY_RUN, &body, &err), theirs ? 0 : -EINVAL);
        if (theirs) {
            struct bytes ours = body.request.code;
            assert_true(ours.data > text.data && ours.data < text.data + text.len);
            assert_int_equal(ours.len, json_string_length(code));
            assert_memory_equal(ours.data, json_string_value(code), ours.len + 1);
            assert_int_equal(strlen(body.request.filename), 200);
            accepted++;
        }
        body_free(&body);
    }
    assert_in_range(accepted, ROUNDS / 100, ROUNDS / 12);
}

static int read_attached(const char *json, const char *attached, unsigned use)
{
    AUTO_BUF text = buf_with_max(KIB);
    buf_printf(&text, "%s%c%s", json, 0, attached);
    struct body body;
    struct err err;
    int rc = body_read(&text, BODY_RUN | use, &body, &err);
    if (rc == 0) {
        assert_true(bytes_equal(body.request.files[0].content, "abc"));
        assert_true(bytes_equal(body.request.input, "de"));
    }
    body_free(&body);
    return rc;
}

static void attached_lengths_must_add_up(void **unused)
{
    (void)unused;
    const char *json = "{\"code\":\"\",\"files\":{\"a\":3},\"stdin\":2}";
    assert_int_equal(read_attached(json, "abcde", BODY_ATTACHED), 0);
    assert_int_equal(read_attached(json, "abcd", BODY_ATTACHED), -EINVAL);
    assert_int_equal(read_attached(json, "abcdef", BODY_ATTACHED), -EINVAL);
    assert_int_equal(read_attached(json, "abcde", 0), -EINVAL);
    assert_int_equal(read_attached("{\"code\":\"\",\"stdin\":-1}", "a", BODY_ATTACHED), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base64_is_encoded_as_libsodium_does),
        cmocka_unit_test(base64_is_decoded_as_libsodium_does),
        cmocka_unit_test(a_long_string_is_read_as_jansson_would),
        cmocka_unit_test(attached_lengths_must_add_up),
    };
    return codec_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
