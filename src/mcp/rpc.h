/* The error codes of JSON-RPC and MCP, and how names in a message are read. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

#define META "io.modelcontextprotocol/"

enum {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    METHOD_NOT_FOUND = -32601,
    INVALID_PARAMS = -32602,
    HEADER_MISMATCH = -32020,
    UNSUPPORTED_VERSION = -32022,
};

/* NULL unless it is a string without a NUL, which would let two names pass for one. */
static inline const char *text_of(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static inline bool same_text(const char *one, const char *other)
{
    return one && other && strcmp(one, other) == 0;
}
