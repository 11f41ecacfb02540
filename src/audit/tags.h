/* What a caller attaches to a request so as to find its record again. The code never sees it. */
#pragma once

#include "base/err.h"

#include <jansson.h>
#include <stdbool.h>

#define TAGS_PAIRS_MAX 64
/* Of all names and values together. */
#define TAGS_BYTES_MAX 4096
#define TAGS_TRACE_ID_SIZE 33

/* All is borrowed, and may be NULL. Nobody changes the objects. */
struct tags {
    json_t *metadata;         /* names, each with a text */
    json_t *session_metadata; /* likewise; `metadata` wins over it */
    const char *trace_id;     /* as tags_read_traceparent() gives it */
};

/* ERR_INVALID unless the pairs are text, and within their bounds when taken together. */
int tags_check(const struct tags *tags, struct err *err);
/* A new object with all the pairs. */
json_t *tags_metadata(const struct tags *tags);
/* A copy that owns what it points to, until tags_free(). */
struct tags tags_copy(const struct tags *tags);
void tags_free(struct tags *tags);

/* The trace's id in a W3C `traceparent`. False for NULL, and for one that is not valid, which the
 * standard has us ignore. */
bool tags_read_traceparent(const char *header, char trace_id[TAGS_TRACE_ID_SIZE]);
