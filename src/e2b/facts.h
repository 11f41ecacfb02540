/* What is known of one sandbox, as a plain value, and as its clients are shown it. No I/O. */
#pragma once

#include "e2b/terms.h"

#define E2B_TOKEN_SIZE 65

struct e2b_facts {
    char id[CODEC_UUID_SIZE];           /* its session's */
    char access_token[E2B_TOKEN_SIZE];  /* for its commands, files and code */
    char traffic_token[E2B_TOKEN_SIZE]; /* for its ports */
    struct e2b_terms terms;
    json_t *metadata;
    char *idempotency_key; /* of the request that made it; may be NULL */
    uint64_t cpus, memory_mib, disk_mib;

    /* Since 1970. The first also orders listings. */
    int64_t started_us;
    int64_t ends_ms; /* of one that is paused, when that was */
    bool paused;
};

int64_t e2b_now_us(void);
/* With new tokens. It copies what it is given. */
struct e2b_facts e2b_facts_new(const char *id, const struct e2b_terms *terms,
                               const struct policy *policy, json_t *metadata);
void e2b_facts_free(struct e2b_facts *facts);

/* In a time that does not depend on the token. `given` may be NULL. */
bool e2b_token_is(const char token[E2B_TOKEN_SIZE], const char *given);

/* Without tokens. */
json_t *e2b_facts_show(const struct e2b_facts *facts);
json_t *e2b_facts_show_with_tokens(const struct e2b_facts *facts);

/* As text that a paused session keeps, for the caller to free. */
char *e2b_facts_write(const struct e2b_facts *facts);
/* Of a paused one, from its session's description with that attachment. False if it is not one of
 * ours. */
bool e2b_facts_read(const json_t *description, struct e2b_facts *out);
