#include "policy/call_limits.h"

#include <string.h>
#include <unistd.h>

#define STACK_CLASS_MIN (8 * MIB)

/* Whether a limit is set decides which walls a sandbox has. Its amount does not. */
static uint64_t presence_class(uint64_t base, uint64_t asked, uint64_t usual)
{
    return asked == UNLIMITED ? UNLIMITED : base == UNLIMITED ? usual : base;
}

/* Room for the stack is settled when an interpreter starts, and a fork can only do with less. */
static uint64_t stack_class(uint64_t base, uint64_t asked)
{
    if (asked == base || asked > UNLIMITED / 2)
        return asked;
    uint64_t bytes = STACK_CLASS_MIN;
    while (bytes < asked)
        bytes *= 2;
    return bytes;
}

static uint64_t whole_cpus(uint64_t millicpus)
{
    uint64_t cpus = (millicpus + 999) / 1000, present = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    return cpus < present ? cpus : present;
}

/* Libraries are told their number of threads when an interpreter starts. */
static uint64_t cpus_class(uint64_t base, uint64_t asked)
{
    if (asked == base || asked == UNLIMITED)
        return asked;
    return base != UNLIMITED && whole_cpus(base) == whole_cpus(asked) ? base
                                                                      : whole_cpus(asked) * 1000;
}

/* Limits that need the same plan and the same templates as `asked`. Few differ from `base`, so any
 * number of calls share a few pools. */
static struct limits class_of(const struct limits *base, const struct limits *asked)
{
    struct limits class = *base;
    class.memory_bytes = presence_class(base->memory_bytes, asked->memory_bytes, GIB);
    class.disk_bytes = presence_class(base->disk_bytes, asked->disk_bytes, GIB);
    class.processes = presence_class(base->processes, asked->processes, 128);
    class.stack_bytes = stack_class(base->stack_bytes, asked->stack_bytes);
    class.millicpus = cpus_class(base->millicpus, asked->millicpus);
    return class;
}

static int find_basis(struct policy *base, struct policy *asked, struct err *err)
{
    struct limits class = class_of(&base->limits, &asked->limits);
    if (memcmp(&class, &base->limits, sizeof class) == 0) {
        asked->basis = policy_hold(base);
        return 0;
    }
    asked->basis = policy_copy(base);
    asked->basis->limits = class;
    return policy_seal(asked->basis, err);
}

int call_limits_apply(struct policy *base, const json_t *limits, const struct policy *ceiling,
                      struct policy **out, struct err *err)
{
    json_auto_t *document = json_pack("{sO}", "limits", limits);
    AUTO_POLICY asked = policy_copy(base);
    int rc = sources_apply_remote(asked, document, err);
    if (rc == 0 && ceiling)
        rc = policy_check_limits(ceiling, asked, err);
    if (rc == 0)
        rc = policy_seal(asked, err);
    if (rc == 0)
        rc = find_basis(base, asked, err);
    if (rc == 0)
        *out = mem_take(&asked);
    return rc;
}
