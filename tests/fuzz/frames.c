/* What comes out of a sandbox: frames on the channel, and bytes on its streams. */
#include "base/codec.h"
#include "base/frame.h"
#include "base/text.h"
#include "io/capture.h"
#include "pool/preload.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_frames(struct bytes input)
{
    struct frame frame;
    for (ssize_t len; (len = frame_parse(input, 4096, &frame)) > 0;) {
        if ((size_t)len > input.len)
            abort();
        frame_get_number(&frame, "exit_code", 0);
        struct bytes rest = frame.pairs, key, value;
        while (frame_next(&rest, &key, &value))
            json_decref(codec_json_text(value));
        input = (struct bytes){input.data + len, input.len - (size_t)len};
    }
}

static void read_stream(struct bytes input)
{
    CLEANUP(capture_free) struct capture capture = capture_new(1 + input.len % 37);
    capture_add(&capture, input);
    capture_add(&capture, input);
    AUTO_BUF room = {0};
    struct bytes kept = capture_bytes(&capture, &room);
    if (text_is_utf8(input.data, input.len) && !text_is_utf8(kept.data, kept.len))
        abort();

    /* Jansson is the judge of what is clean. */
    AUTO_BUF clean = buf_with_max(3 * input.len);
    AUTO_BUF escaped = buf_with_max(4 * input.len);
    if (text_add_clean(&clean, input.data, input.len) < 0 ||
        text_add_escaped(&escaped, input.data, input.len) < 0)
        abort();
    json_auto_t *text = json_stringn(buf_text(&clean), clean.len);
    if (!text || bytes_contain(buf_bytes(&escaped), "\x1b"))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    read_frames(input);
    read_stream(input);
    preload_scan(input);
    return 0;
}
