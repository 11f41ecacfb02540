/* All that a run has said, and what was said of it: kept within bounds until its result is made. */
#pragma once

#include "base/frame.h"
#include "io/capture.h"

#include <jansson.h>

struct transcript {
    struct capture streams[2];
    json_t *findings; /* [{line, column, text}] */
    json_t *outputs;
    size_t output_bytes;
    json_t *warnings;   /* NULL while there are none */
    struct buf failure; /* the pairs of the runner's `failure` frame */
};

struct transcript transcript_new(uint64_t output_limit);
void transcript_free(struct transcript *transcript);

void transcript_add_finding(struct transcript *transcript, long line, long column,
                            struct bytes text);
/* A `verdict` frame. */
void transcript_add_verdict(struct transcript *transcript, const struct frame *frame);
/* An `output` or `failure` frame; others are ignored. */
void transcript_add_frame(struct transcript *transcript, const struct frame *frame);
void transcript_warn(struct transcript *transcript, const char *format, ...) PRINTF_LIKE(2, 3);
/* How many bytes a result would have to encode. */
size_t transcript_size(const struct transcript *transcript);
