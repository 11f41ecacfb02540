/* Hashes, ids, and bytes as JSON values. Call codec_init() once first. */
#pragma once

#include "base/buf.h"
#include "base/strlist.h"

#include <jansson.h>
#include <sys/types.h>

#define CODEC_SHA256_SIZE 65
#define CODEC_UUID_SIZE 37

int codec_init(void);
/* Lower-case hexadecimal. */
void codec_sha256(char out[CODEC_SHA256_SIZE], struct bytes data);
/* A random UUID. */
void codec_uuid(char out[CODEC_UUID_SIZE]);

/* A string of any bytes, with U+FFFD for those that aren't UTF-8. */
json_t *codec_json_text(struct bytes data);
/* The same for a C string; NULL gives null. */
json_t *codec_json_string(const char *text);
/* A path that a caller may send back; see text_spell_name(). */
json_t *codec_json_path(struct bytes path);
json_t *codec_json_base64(struct bytes data);
/* Returns the length, or -EINVAL. Line ends are skipped. `into` has room for three quarters of the
 * text, and may be the text itself. */
ssize_t codec_unbase64(char *into, struct bytes base64);
/* The same, with that much room in a buffer. Returns 0, -EINVAL or -EMSGSIZE. */
int codec_add_unbase64(struct buf *into, struct bytes base64);
/* Adds compact JSON. */
int codec_add_json(struct buf *into, const json_t *value);
json_t *codec_json_strings(const struct strlist *list);
/* A new list of the same objects, in the order of their text `key`. */
json_t *codec_json_sorted(const json_t *objects, const char *key);
