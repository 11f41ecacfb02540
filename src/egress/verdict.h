/* What the proxy decided about a destination, and how that is told. */
#pragma once

#include "egress/rules.h"

#define VERDICT_DETAIL_SIZE 128

enum verdict {
    VERDICT_ALLOWED,
    /* Allowed, but not reached. */
    VERDICT_UNRESOLVED,
    VERDICT_UNREACHABLE,
    VERDICT_UPSTREAM_FAILED,
    VERDICT_NO_TLS,
    /* Refused. */
    VERDICT_NOT_ALLOWED,
    VERDICT_PRIVATE,
    VERDICT_WRONG_NAME,
    VERDICT_MALFORMED,
    VERDICT_RULE,
    VERDICT_UNREADABLE,
    VERDICT_CERTIFICATE,
    VERDICT_DISTRUSTED,
    VERDICT_BAD_REPLY,
    VERDICT_CONNECTIONS,
    VERDICT_BYTES,
    VERDICT_DESTINATIONS,
    VERDICT_OVERLOADED,
    VERDICT_PROXY_FAILED,
    VERDICT_COUNT,
};

struct verdict_text {
    const char *reason; /* in the audit record; NULL for VERDICT_ALLOWED */
    int status;         /* of the proxy's HTTP answer */
    const char *phrase; /* which follows it; clients quote it in their errors */
};

extern const struct verdict_text verdict_texts[VERDICT_COUNT];

static inline bool verdict_refuses(enum verdict verdict)
{
    return verdict >= VERDICT_NOT_ALLOWED;
}

/* One sentence on what happened and what would work. It never tells the run what a name resolved
 * to. The caller frees it. */
char *verdict_hint(enum verdict verdict, const struct target *target);
/* The same, with what the rules allow and with a detail: the "METHOD PATH" of VERDICT_RULE, or what
 * is wrong for VERDICT_CERTIFICATE. */
char *verdict_explain(enum verdict verdict, const struct target *target, const struct rules *rules,
                      const char *detail);

void verdict_write_status(enum verdict verdict, struct buf *out);
/* A whole HTTP reply, which is its connection's last. */
void verdict_answer(enum verdict verdict, const char *hint, struct buf *out);
