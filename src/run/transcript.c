#include "run/transcript.h"

#include "base/codec.h"

#include <stdarg.h>
#include <stdio.h>

#define FINDINGS_MAX 1000
#define OUTPUTS_MAX 32
#define OUTPUT_BYTES_MAX (16 * MIB)
#define FAILURE_MAX (64 * KIB)

struct transcript transcript_new(uint64_t output_limit)
{
    return (struct transcript){{capture_new(output_limit), capture_new(output_limit)},
                               .findings = json_array(),
                               .outputs = json_array(),
                               .failure = buf_with_max(FAILURE_MAX)};
}

void transcript_free(struct transcript *transcript)
{
    capture_free(&transcript->streams[STREAM_STDOUT]);
    capture_free(&transcript->streams[STREAM_STDERR]);
    json_decref(transcript->findings);
    json_decref(transcript->outputs);
    json_decref(transcript->warnings);
    buf_free(&transcript->failure);
}

void transcript_add_finding(struct transcript *transcript, long line, long column,
                            struct bytes text)
{
    if (json_array_size(transcript->findings) < FINDINGS_MAX)
        json_array_append_new(transcript->findings,
                              json_pack("{sI sI so}", "line", (json_int_t)line, "column",
                                        (json_int_t)column, "text", codec_json_text(text)));
}

void transcript_add_verdict(struct transcript *transcript, const struct frame *frame)
{
    struct bytes rest = frame->pairs, key, value;
    while (frame_next(&rest, &key, &value)) {
        if (!bytes_equal(key, "finding"))
            continue;
        AUTO_FREE char *finding = mem_copy(value.data, value.len);
        char *at;
        long line = strtol(finding, &at, 10), column = strtol(at + (*at == ':'), &at, 10);
        at += *at == ':';
        transcript_add_finding(transcript, line, column,
                               (struct bytes){at, value.len - (size_t)(at - finding)});
    }
}

static void take_rich_output(struct transcript *transcript, const struct frame *frame)
{
    struct bytes type = frame_get(frame, "mime_type"), data = frame_get(frame, "data");
    if (!type.len || type.len > 128 || !data.data || transcript->output_bytes > OUTPUT_BYTES_MAX)
        return;
    transcript->output_bytes += data.len;
    if (json_array_size(transcript->outputs) == OUTPUTS_MAX ||
        transcript->output_bytes > OUTPUT_BYTES_MAX) {
        transcript->output_bytes = OUTPUT_BYTES_MAX + 1;
        transcript_warn(transcript, "only the first %zu outputs were kept",
                        json_array_size(transcript->outputs));
        return;
    }
    json_array_append_new(
        transcript->outputs,
        json_pack("{so so}", "mime_type", codec_json_text(type), "data", codec_json_text(data)));
}

void transcript_add_frame(struct transcript *transcript, const struct frame *frame)
{
    if (bytes_equal(frame->type, "output")) {
        take_rich_output(transcript, frame);
    } else if (bytes_equal(frame->type, "failure")) {
        buf_free(&transcript->failure);
        buf_add(&transcript->failure, frame->pairs.data, frame->pairs.len);
    }
}

void transcript_warn(struct transcript *transcript, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (!transcript->warnings)
        transcript->warnings = json_array();
    json_array_append_new(transcript->warnings, codec_json_string(text));
}

size_t transcript_size(const struct transcript *transcript)
{
    const struct capture *out = &transcript->streams[STREAM_STDOUT];
    const struct capture *errors = &transcript->streams[STREAM_STDERR];
    return out->head.len + out->tail.len + errors->head.len + errors->tail.len;
}
