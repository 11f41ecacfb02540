#include "audit/open_logs.h"

static bool same_sink(const struct policy *one, const struct policy *other)
{
    return engine_same_name(one->audit.sink, other->audit.sink) &&
           engine_same_name(one->audit.key_file, other->audit.key_file) &&
           one->audit.store_code == other->audit.store_code &&
           one->audit.max_size_bytes == other->audit.max_size_bytes;
}

int ledger_get(struct engine *engine, struct policy *policy, struct ledger **out, struct err *err)
{
    struct ledger *ledger;
    TAILQ_FOREACH (ledger, &engine->ledgers, link)
        if (!ledger->retired && same_sink(ledger->policy, policy))
            break;
    if (!ledger) {
        struct audit *audit;
        int rc = audit_open(policy, &audit, err);
        if (rc < 0)
            return rc;
        ledger = mem_alloc(sizeof *ledger);
        *ledger = (struct ledger){.engine = engine, .policy = policy_hold(policy), .audit = audit};
        TAILQ_INSERT_HEAD(&engine->ledgers, ledger, link);
    }
    ledger->references++;
    *out = ledger;
    return 0;
}

void ledger_release(struct ledger *ledger)
{
    if (!ledger || --ledger->references)
        return;
    TAILQ_REMOVE(&ledger->engine->ledgers, ledger, link);
    audit_close(ledger->audit);
    policy_release(ledger->policy);
    free(ledger);
}

void ledger_retire_all(struct engine *engine)
{
    struct ledger *ledger;
    TAILQ_FOREACH (ledger, &engine->ledgers, link)
        ledger->retired = true;
}
