#include "pool/box_state.h"

#include "explain/denial_list.h"

#include <string.h>

void box_state_fail(struct box_state *state, int code, const char *text)
{
    if (!state->failed)
        err_set(&state->why, code, "%s", text);
    state->failed = true;
}

static void add_denial(json_t *denials, char *text, const struct policy *policy, enum level level)
{
    char *target = strchr(text, ' ');
    if (!target)
        return;
    *target++ = '\0';
    denials_add(policy, level, text, bytes_of(target), denials);
}

bool box_state_note(struct box_state *state, struct report *report, const struct policy *policy,
                    enum level level)
{
    switch (report->kind) {
    case REPORT_FAILED:
        box_state_fail(state, report->value, report->text);
        return true;
    case REPORT_OVERRUN:
        state->last_overrun = (enum overrun)report->value;
        if (!state->overrun)
            state->overrun = state->last_overrun;
        return true;
    case REPORT_CROWDED:
        state->crowded = true;
        return true;
    case REPORT_DENIED:
        add_denial(state->denials, report->text, policy, level);
        return true;
    default:
        return false;
    }
}
