/* All that has been worked out for one policy on this host. It does not change once its pool is
 * made, so workers may read it. */
#pragma once

#include "audit/open_logs.h"
#include "base/frame.h"
#include "pool/zone.h"

struct pool_setup {
    char *tenant;
    struct policy *policy;
    struct interpreter *interpreter; /* NULL where the host has none, */
    struct err no_interpreter;       /* for this reason */
    struct layout layout;
    struct zone *zone;
    struct open_logs *logs;
    struct audit *audit;
    bool has_templates;

    struct strlist early;  /* the variables that its interpreters start with */
    struct strlist memory; /* those that tell of the policy's limits.memory */
    struct strlist late;   /* the policy's others */
};

void pool_setup_free(struct pool_setup *setup);
/* Fills `early` and `late`, once there is a zone. `passed` are the caller's that act at start-up.
 */
void pool_setup_add_variables(struct pool_setup *setup, const struct strlist *passed);
/* Adds `late`, and what a run is told of those limits. */
void pool_setup_add_late(const struct pool_setup *setup, const struct limits *limits,
                         struct strlist *env);
/* Inside a frame for the runner: `validator` and its lists. With `only`, the code is not to run. */
void pool_setup_add_validator(const struct pool_setup *setup, bool only, struct buf *frames);
/* The frame that a warm box prepares itself by. */
void pool_setup_add_greeting(const struct pool_setup *setup, const struct limits *limits,
                             struct buf *frames);
/* Equal for setups whose boxes can be forks of one template. The caller frees it. */
char *pool_setup_template_kind(const struct pool_setup *setup);
