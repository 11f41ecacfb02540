/* Text from outside, made safe to store and to show. */
#pragma once

#include "base/buf.h"

/* Either may be NULL, which is the same only as NULL. */
bool text_same(const char *one, const char *other);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
/* In place, and ASCII alone. Returns `text`. */
char *text_lower(char *text);

bool text_is_utf8(const char *data, size_t len);
size_t text_count_chars(const char *data, size_t len);
/* How many bytes at the end begin a character that more bytes could finish (0 to 3). */
size_t text_partial_tail(const char *data, size_t len);

/* Adds valid UTF-8, with U+FFFD for each bad sequence. Needs up to 3 * len bytes. */
int text_add_clean(struct buf *buf, const char *data, size_t len);
/* Adds one printable line: control and direction characters and bad bytes become escapes. Needs up
 * to 4 * len bytes. */
int text_add_escaped(struct buf *buf, const char *data, size_t len);

/* A file's name as UTF-8 that leads back to it: a byte that is no part of a character becomes
 * U+FFFD, "%" and two upper-case digits. Both return a string for the caller to free. */
char *text_spell_name(struct bytes name);
/* Only bytes above ASCII come of it, so never a slash, a dot or a NUL that was not there. */
char *text_unspell_name(const char *spelled);

/* "256MiB" and "30s", as a policy spells them. Each returns `out`. */
#define TEXT_AMOUNT_SIZE 32
const char *text_size(char out[TEXT_AMOUNT_SIZE], uint64_t bytes);
const char *text_duration(char out[TEXT_AMOUNT_SIZE], uint64_t ms);
