/* Reads TOML, as far as settings need it: numbers and dates become null, and a key that is given
 * twice takes its last value. */
#pragma once

#include "base/codec.h"
#include "base/err.h"

/* A new object, or NULL. No error quotes the text. */
json_t *toml_parse(const char *text, struct err *err);
