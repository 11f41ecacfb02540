/* An open audit sink, shared by every policy that names it alike. */
#pragma once

#include "audit/audit.h"
#include "engine/state.h"

struct ledger {
    TAILQ_ENTRY(ledger) link;
    struct engine *engine;
    unsigned references;
    bool retired; /* rotation has replaced it */
    struct policy *policy;
    struct audit *audit;
};

int ledger_get(struct engine *engine, struct policy *policy, struct ledger **out, struct err *err);
void ledger_release(struct ledger *ledger);
void ledger_retire_all(struct engine *engine);
