/* What E2B's clients send, taken apart. No I/O, and any thread may call. Errors are ERR_INVALID. */
#pragma once

#include "base/codec.h"
#include "base/err.h"
#include "base/strlist.h"

#define E2B_HOME "/home/user"
#define E2B_USER "user"

/* Each message of a Connect stream follows a byte of flags and its length, in four. */
#define E2B_ENVELOPE_SIZE 5
#define E2B_ENVELOPE_LAST 2

/* An object; empty text is an empty one. */
int e2b_read_json(struct bytes text, json_t **out, struct err *err);
/* The first message of a stream. Returns the bytes used, 0 if it is not whole yet, or an error. */
ssize_t e2b_read_envelope(struct bytes input, size_t max, json_t **out, struct err *err);
/* A stream that is one message. */
int e2b_read_enveloped(struct bytes text, json_t **out, struct err *err);

/* A member that is null counts as absent, and then `*out` stays as it is. */
const json_t *e2b_member(const json_t *object, const char *key);
int e2b_read_text(const json_t *object, const char *key, const char **out, struct err *err);
int e2b_read_switch(const json_t *object, const char *key, bool *out, struct err *err);
int e2b_read_number(const json_t *object, const char *key, uint64_t max, uint64_t *out,
                    struct err *err);
int e2b_read_list(const json_t *object, const char *key, struct strlist *into, struct err *err);
/* As NAME=VALUE. */
int e2b_read_variables(const json_t *object, const char *key, struct strlist *into,
                       struct err *err);

/* Absolute, with no "." or "..". One that is relative, or starts with "~", is in E2B_HOME. NULL if
 * it is too long; otherwise the caller frees it. */
char *e2b_path(const char *given, struct err *err);
/* Reads PORT-ID.DOMAIN. */
bool e2b_read_host(const char *host, uint16_t *port, char id[CODEC_UUID_SIZE]);
bool e2b_read_port(struct bytes digits, uint16_t *port);
/* Refuses any but E2B_USER. Each may be NULL. */
int e2b_check_user(const char *authorization, const char *username, struct err *err);
/* Does `metadata` have each pair of a listing's filter? */
int e2b_match_metadata(const char *filter, const json_t *metadata, bool *out, struct err *err);

/* RFC 3339, to and from milliseconds since 1970. */
json_t *e2b_time(int64_t ms);
bool e2b_read_time(const char *text, int64_t *ms);
/* The text as one word for bash. The caller frees it. */
char *e2b_shell_word(const char *text);
