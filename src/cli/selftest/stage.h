/* Where selftest's probes run: in the sandbox under test, or on the host as their control. */
#pragma once

#include "cli/backend.h"

/* The probes know these by number. */
enum attempt { ATTEMPT_CONTROL, ATTEMPT_RUN, ATTEMPT_EXEC, ATTEMPT_COUNT };

struct stage;

struct act {
    json_t *names;
    const char *phase;   /* "plant" or "probe" */
    const char *setting; /* KEY=VALUE, to tighten the policy with; may be NULL */
    enum attempt attempt;
    bool on_host;
    bool with_secret; /* the canaries', for their servers */
};

#define AUTO_STAGE CLEANUP(stage_close) struct stage *

/* Makes the canaries, starts the engine or finds the server, and waits a while for a warm run. */
int stage_open(const struct options *options, struct stage **out, struct err *err);
/* Closes and clears, or does nothing. */
void stage_close(struct stage **closed);

/* NULL for a server. */
const struct policy *stage_policy(const struct stage *stage);
/* As assets/selftest_runner.py declares them. */
json_t *stage_probes(const struct stage *stage);
/* Of a run under the policy as it is. */
json_t *stage_isolation(const struct stage *stage);
/* Is the engine known to be on the host that has the canaries? */
bool stage_is_beside_engine(const struct stage *stage);

/* Gives a result; on the host it has only `stdout`. -EPERM if the setting would loosen the policy.
 */
int stage_perform(struct stage *stage, const struct act *act, json_t **result, struct err *err);
/* Fails if the canaries are gone, since every probe would then seem to be stopped. */
int stage_check_canaries(const struct stage *stage, struct err *err);
/* 1 if the policy is this loose already, 0 if it is not, or a negative errno. */
int stage_has_setting(struct stage *stage, const char *setting, struct err *err);
