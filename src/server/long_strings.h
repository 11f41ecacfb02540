/* Parses JSON, but leaves the long strings of chosen fields where they are in the text.
 *
 * jansson reads a string a byte at a time and copies it twice, which for a file's content costs
 * many times all the rest of a run. So it gets a copy of the text with a short stand-in for each.
 */
#pragma once

#include "service/json_text.h"

struct long_strings {
    char *text;
    char tag[CODEC_UUID_SIZE]; /* begins each stand-in; random, so that no client can write one */
};

/* As json_text_parse(). `fields` are keys of the outermost object, and end with NULL. The text is
 * borrowed for as long as the strings are in use. */
int long_strings_parse(struct long_strings *strings, char *text, size_t len,
                       const char *const *fields, json_t **out, struct err *err);
/* If the value is a stand-in: unescapes its string in place, with a NUL after it, and returns the
 * length or -EINVAL. Otherwise -ENOENT. Ask only once for each value. */
ssize_t long_strings_take(const struct long_strings *strings, const json_t *value, char **out);
