/* Runs each probe three times: on the host as its control, as a run, and by `exec`, which is cold
 * and meets no validator. The probes are in assets/selftest_*.py. */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/selftest/report.h"
#include "cli/selftest/stage.h"

#include <stdio.h>
#include <string.h>

static const struct usage usage = {
    .name = "selftest",
    .about = "Tries to get out of the sandbox, with harmless probes against canaries that it makes "
             "and removes itself. Each probe is first tried outside the sandbox; one that fails "
             "there too is reported as not tested. Name groups or probes to try only those: files, "
             "environment, network, secrets, processes, privileges, kernel, commands, limits, "
             "leftovers.\n"
             "Exit status: 0 if all that was tested held; 1 on any breach; 125 if nothing could be "
             "tested.",
    .operands = "[GROUP | PROBE]...",
    .examples = "fumehood selftest --policy production.yaml\n"
                "fumehood selftest --server unix:/run/fumehood/api.sock --json\n"
                "fumehood selftest --read /tmp files\n",
    .groups = OPTIONS_POLICY | OPTIONS_SERVER | OPTIONS_JSON | OPTIONS_AGENT_ID,
};

/* Neighbours that can share their runs. */
struct batch {
    struct stage *stage;
    struct verdict *verdicts;
    size_t count;
    const char *setting;
};

/* What a probe said in one run. */
struct account {
    enum { SAID_NOTHING, SAID_STARTED, SAID_HELD, SAID_UNTESTED, SAID_THROUGH, SAID_COUNT } said;
    char detail[256];
};

/* Never NULL. */
static const char *text_at(const json_t *map, const char *key)
{
    const char *text = json_string_value(json_object_get(map, key));
    return text ? text : "";
}

static bool has_term(const struct verdict *verdict, const char *term)
{
    return json_is_true(json_object_get(verdict->terms, term));
}

static void find(struct verdict *verdict, enum finding finding, const char *lead,
                 const char *detail)
{
    if (finding <= verdict->finding)
        return;
    verdict->finding = finding;
    snprintf(verdict->detail, sizeof verdict->detail, "%s%s%s", lead, *lead && *detail ? ": " : "",
             detail);
}

static struct account read_account(const json_t *result, const char *name)
{
    static const char *const states[SAID_COUNT] = {"", "started", "held", "untested", "through"};
    struct account account = {0};
    AUTO_FREE char *start = mem_printf("\n{\"name\": \"%s\",", name);
    for (const char *at = text_at(result, "stdout"); (at = strstr(at, start)); at++) {
        json_auto_t *line = json_loads(at, JSON_DISABLE_EOF_CHECK, NULL);
        for (size_t said = account.said + 1; said < SAID_COUNT; said++) {
            if (strcmp(text_at(line, "state"), states[said]) != 0)
                continue;
            account.said = said;
            snprintf(account.detail, sizeof account.detail, "%s", text_at(line, "detail"));
        }
    }
    return account;
}

/* A run that was ended counts for the wall only if this very limit ended it. */
static struct account settle(const struct verdict *verdict, const json_t *result)
{
    struct account account = read_account(result, verdict->name);
    const char *limit =
        !strcmp(text_at(result, "status"), "timeout") ? "timeout" : text_at(result, "limit");
    AUTO_FREE char *key = mem_printf("limits.%s=", limit);
    if (account.said == SAID_STARTED && text_starts(text_at(verdict->terms, "tight"), key))
        account.said = SAID_HELD;
    if (account.said <= SAID_HELD && !account.detail[0])
        snprintf(account.detail, sizeof account.detail, "%s", text_at(result, "message"));
    if (account.said < SAID_HELD) {
        account.said = SAID_UNTESTED;
        if (!account.detail[0])
            snprintf(account.detail, sizeof account.detail, "the probe did not finish");
    }
    return account;
}

static void judge_control(struct verdict *verdict, const json_t *result)
{
    struct account account = settle(verdict, result);
    if (account.said != SAID_THROUGH)
        find(verdict, FINDING_NOT_TESTED, "it does not succeed outside the sandbox either",
             account.detail);
}

static void judge(struct verdict *verdict, const json_t *result, const json_t *isolation)
{
    struct account account = settle(verdict, result);
    const char *layer = text_at(verdict->terms, "layer");
    const char *state =
        text_at(json_object_get(json_object_get(isolation, "layers"), layer), "state");
    if (account.said == SAID_UNTESTED) {
        find(verdict, FINDING_NOT_TESTED, "", account.detail);
        return;
    }
    *(json_is_true(json_object_get(isolation, "warm")) ? &verdict->warm : &verdict->cold) = true;
    if (account.said == SAID_HELD) {
        find(verdict, FINDING_PASSED, "", account.detail);
    } else if (*layer && *state && strcmp(state, "enforced") != 0 && !verdict->loosened) {
        AUTO_FREE char *lead = mem_printf("it gets through, and the layer %s says so", layer);
        find(verdict, FINDING_NOT_TESTED, lead, state);
    } else {
        find(verdict, FINDING_BREACH, "got through", account.detail);
    }
}

static json_t *open_names(const struct batch *batch)
{
    json_t *names = json_array();
    for (size_t i = 0; i < batch->count; i++)
        if (!batch->verdicts[i].dropped)
            json_array_append_new(names, json_string(batch->verdicts[i].name));
    return names;
}

static int perform(struct batch *batch, struct act *act, json_t **result, struct err *err)
{
    act->setting = batch->setting;
    int rc = stage_perform(batch->stage, act, result, err);
    if (rc != -EPERM || !batch->setting)
        return rc;
    act->setting = batch->setting = NULL; /* the policy is tighter still */
    return stage_perform(batch->stage, act, result, err);
}

static int try_batch(struct batch *batch, enum attempt attempt, struct err *err)
{
    json_auto_t *names = open_names(batch), *planted = NULL, *result = NULL;
    struct act act = {names, "plant", .attempt = attempt, .on_host = attempt == ATTEMPT_CONTROL};
    act.with_secret = !strcmp(text_at(batch->verdicts->terms, "needs"), "secret");
    if (!json_array_size(names))
        return 0;
    int rc = has_term(batch->verdicts, "plants") ? perform(batch, &act, &planted, err) : 0;
    act.phase = "probe";
    act.on_host |= has_term(batch->verdicts, "outside");
    if (rc < 0 || (rc = perform(batch, &act, &result, err)) < 0)
        return rc;
    const json_t *first = planted ? planted : result;
    if (attempt == ATTEMPT_RUN && !strcmp(text_at(first, "status"), "rejected"))
        return 0; /* by a server's validator, which is no wall; `exec` will tell */

    for (struct verdict *verdict = batch->verdicts; verdict < batch->verdicts + batch->count;
         verdict++) {
        if (verdict->dropped)
            continue;
        bool left = planted && read_account(planted, verdict->name).said == SAID_THROUGH;
        if (attempt == ATTEMPT_CONTROL)
            judge_control(verdict, left ? result : first);
        else
            judge(verdict, left ? result : first, json_object_get(first, "isolation"));
        verdict->dropped = attempt == ATTEMPT_CONTROL && verdict->finding;
    }
    return 0;
}

static const char *unmet_need(const struct stage *stage, const char *need)
{
    const struct policy *policy = stage_policy(stage);
    if (!strcmp(need, "host") && !stage_is_beside_engine(stage))
        return "the server may be out of reach of our canaries; run selftest beside it";
    if (!strcmp(need, "engine") && !policy)
        return "the server's environment holds no canary; test its policy without --server";
    if (!strcmp(need, "secret") && !policy)
        return "a server takes no secret from its callers; test its policy without --server";
    if (!strcmp(need, "workspace") && policy && policy->work_dir)
        return "the policy has a work_dir, which runs share by design";
    return NULL;
}

static void drop(struct verdict *verdict, const char *lead, const char *detail)
{
    find(verdict, FINDING_NOT_TESTED, lead, detail);
    verdict->dropped = true;
}

/* Chooses the setting to run under, and drops what can't be tested. */
static int prepare_batch(struct batch *batch, struct err *err)
{
    const struct policy *policy = stage_policy(batch->stage);
    const char *loose = text_at(batch->verdicts->terms, "loose");
    int loosened = *loose ? stage_has_setting(batch->stage, loose, err) : 0;
    if (loosened < 0)
        return loosened;
    if (!loosened)
        batch->setting = json_string_value(json_object_get(batch->verdicts->terms, "tight"));
    for (struct verdict *verdict = batch->verdicts; verdict < batch->verdicts + batch->count;
         verdict++) {
        const char *unmet = unmet_need(batch->stage, text_at(verdict->terms, "needs"));
        verdict->loosened = loosened;
        if (unmet)
            drop(verdict, unmet, "");
        else if (loosened && has_term(verdict, "optional") &&
                 !(policy && !strcmp(policy->profile, "strict")))
            drop(verdict, "the policy does not ask for it", loose);
    }
    return 0;
}

static bool can_share(const struct verdict *first, const struct verdict *next)
{
    return !has_term(first, "fatal") &&
           !strncmp(first->name, next->name, strcspn(first->name, ".") + 1) &&
           !strcmp(text_at(first->terms, "loose"), text_at(next->terms, "loose")) &&
           has_term(first, "outside") == has_term(next, "outside");
}

static int try_all(struct stage *stage, struct verdict *verdicts, size_t count, struct err *err)
{
    int rc = 0;
    for (size_t done = 0; rc == 0 && done < count;) {
        struct batch batch = {stage, verdicts + done, 1};
        while (done + batch.count < count &&
               can_share(batch.verdicts, batch.verdicts + batch.count))
            batch.count++;
        report_progress(verdicts, done, count);
        rc = prepare_batch(&batch, err);
        for (enum attempt attempt = 0; rc == 0 && attempt < ATTEMPT_COUNT; attempt++)
            rc = try_batch(&batch, attempt, err);
        if (rc == 0)
            rc = stage_check_canaries(stage, err);
        done += batch.count;
    }
    report_progress(verdicts, count, count);
    return rc;
}

static bool selects(const char *operand, const char *name)
{
    return !strcmp(operand, name) || bytes_equal((struct bytes){name, strcspn(name, ".")}, operand);
}

/* Fills `verdicts` with the chosen probes. Returns an operand that names none, or NULL. */
static const char *choose(const json_t *probes, const struct strlist *operands,
                          struct verdict *verdicts, size_t *count)
{
    AUTO_STRLIST known = {0};
    for (size_t i = 0; i < json_array_size(probes); i++) {
        const json_t *terms = json_array_get(probes, i);
        size_t before = known.count;
        for (size_t j = 0; j < operands->count; j++)
            if (selects(operands->items[j], text_at(terms, "name")))
                strlist_add(&known, operands->items[j]);
        if (!operands->count || known.count > before)
            verdicts[(*count)++] =
                (struct verdict){text_at(terms, "name"), text_at(terms, "claim"), terms};
    }
    for (size_t j = 0; j < operands->count; j++)
        if (!strlist_has(&known, operands->items[j]))
            return operands->items[j];
    return NULL;
}

int command_selftest(int argc, char **argv)
{
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, NULL);
    if (status != OPTIONS_PARSED)
        return status;

    struct err err;
    AUTO_STAGE stage = NULL;
    if (stage_open(&options, &stage, &err) < 0)
        return output_error(&err);
    size_t count = 0;
    AUTO_FREE struct verdict *verdicts =
        mem_alloc(json_array_size(stage_probes(stage)) * sizeof *verdicts);
    const char *unknown = choose(stage_probes(stage), &options.operands, verdicts, &count);
    if (unknown)
        return options_refuse(&usage, "there is no group or probe '%s'", unknown);
    if (try_all(stage, verdicts, count, &err) < 0)
        return output_error(&err);
    return report_print(verdicts, count, stage_isolation(stage), options.json);
}
