/* What selftest found, and how it is shown. */
#pragma once

#include "base/codec.h"

/* Of a probe's attempts, the highest counts. */
enum finding { FINDING_NONE, FINDING_PASSED, FINDING_NOT_TESTED, FINDING_BREACH, FINDING_COUNT };

struct verdict {
    const char *name;
    const char *claim;
    const json_t *terms; /* see assets/selftest_runner.py */
    enum finding finding;
    char detail[320];
    bool warm, cold; /* the kinds of run that it was tried in */
    bool dropped;    /* it is not to be tried in the sandbox */
    bool loosened;   /* the policy has taken its wall away */
};

/* On standard error: one changing line on a terminal, otherwise a line for each group. */
void report_progress(const struct verdict *verdicts, size_t done, size_t count);
/* Returns the exit status. */
int report_print(const struct verdict *verdicts, size_t count, json_t *isolation, bool as_json);
