/* A client's JSON, within bounds: a parsed value takes up to a hundred times the room of its text.
 */
#pragma once

#include "base/codec.h"
#include "base/err.h"

#define JSON_TEXT_DEPTH_MAX 32
#define JSON_TEXT_VALUES_MAX 100000

/* Refuses as ERR_INVALID or ERR_TOO_LARGE. */
int json_text_parse(struct bytes text, json_t **out, struct err *err);
/* Where the string that opens at `at` has its closing quote; the text's length if it has none. */
size_t json_text_string_end(struct bytes text, size_t at);
/* Turns what stands between a string's quotes into its value, in place. Returns the length, or
 * -EINVAL for what json_text_parse() would refuse. */
ssize_t json_text_unescape(char *text, size_t len);
