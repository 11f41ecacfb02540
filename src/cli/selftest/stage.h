/* Where selftest's probes run: in the sandbox under test, or on the host as their control. */
#pragma once

#include "cli/backend.h"

/* The probes know these by number. */
enum attempt { ATTEMPT_CONTROL, ATTEMPT_RUN, ATTEMPT_EXEC, ATTEMPT_COUNT };

struct stage {
    struct options options; /* borrows from the command's, but for its settings */
    struct backend backend;
    char *python;     /* for the canaries and the controls */
    pid_t keeper;     /* of the canaries */
    int keeper_input; /* it tidies up and leaves when this is closed */
    int bait;         /* a descriptor that a careless engine would let a run inherit */
    json_t *canary;
    json_t *probes;    /* as assets/selftest_runner.py declares them */
    json_t *isolation; /* of a run under the policy as it is */
};

struct act {
    json_t *names;
    const char *phase;   /* "plant" or "probe" */
    const char *setting; /* KEY=VALUE, to tighten the policy with; may be NULL */
    enum attempt attempt;
    bool on_host;
};

#define AUTO_STAGE CLEANUP(stage_close) struct stage

/* Makes the canaries, starts the engine or finds the server, and waits a while for a warm run. */
int stage_open(struct stage *stage, const struct options *options, struct err *err);
void stage_close(struct stage *stage);
/* Gives a result; on the host it has only `stdout`. -EPERM if the setting would loosen the policy.
 */
int stage_perform(struct stage *stage, const struct act *act, json_t **result, struct err *err);
/* Fails if the canaries are gone, since every probe would then seem to be stopped. */
int stage_check_canaries(const struct stage *stage, struct err *err);
/* 1 if the policy is this loose already, 0 if it is not, or a negative errno. */
int stage_has_setting(struct stage *stage, const char *setting, struct err *err);
