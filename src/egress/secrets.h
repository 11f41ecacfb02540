/* The secrets of one run, with their values. Only the engine and the proxy ever hold these. */
#pragma once

#include "base/frame.h"
#include "policy/policy.h"

/* A set of them is one word. */
#define SECRETS_MAX 64
#define SECRET_VALUE_MAX (16 * KIB)
#define SECRET_PLACEHOLDER_START "fumehood-placeholder-"

struct secret {
    char *name;
    char *placeholder;
    char *value;            /* never empty, and with no control character */
    struct strlist hosts;   /* as in network.allow */
    struct strlist headers; /* empty: any */
    bool only_reads; /* it goes into GET and HEAD alone, so that a run can't publish with it */
    char *file;      /* that it came from, or NULL */
};

/* A zeroed one is empty. */
struct secrets {
    struct secret *items;
    size_t count;
};

#define AUTO_SECRETS CLEANUP(secrets_free) struct secrets

/* What a run holds in place of the value. It follows from the name alone, so it outlasts a change
 * of value or of engine, and needs no escape in a URL. The caller frees it. */
char *secrets_placeholder(const char *name);
/* Adds each host that one of the policy's secrets goes to. */
void secrets_hosts(const struct policy *policy, struct strlist *hosts);

/* Reads the values as they are now. `inherited` is as in a request. No error holds a value. */
int secrets_gather(const struct policy *policy, const struct strlist *inherited,
                   struct secrets *out, struct err *err);
/* Whether that would work for the policy's own, so that a run can be refused before it starts. */
int secrets_check(const struct policy *policy, const struct strlist *inherited, struct err *err);
/* A byte-order mark, and white space at either end, are no part of `value`. */
int secrets_add(struct secrets *secrets, const char *name, const struct strlist *hosts,
                struct bytes value, struct err *err);
int secrets_add_all(struct secrets *secrets, const struct secrets *more, struct err *err);
/* Reads their files again, and returns whether a value has changed. A file that can't be used just
 * now, as while it is being written, leaves the value as it was. */
bool secrets_renew(struct secrets *secrets);
bool secrets_have_files(const struct secrets *secrets);
void secrets_free(struct secrets *secrets);

/* To and from the pairs of a frame, among others. */
void secrets_write(const struct secrets *secrets, struct buf *frame);
void secrets_read(const struct frame *frame, struct secrets *out);
