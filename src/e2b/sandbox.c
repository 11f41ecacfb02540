#include "e2b/sandbox.h"

#include "base/clock.h"
#include "base/member.h"
#include "e2b/refusals.h"
#include "e2b/wire.h"
#include "io/loop.h"

#include <search.h>
#include <string.h>
#include <sys/queue.h>

#define PARTS_MAX 8
#define LOOK_EVERY_MS 10000
#define LOOK_AT_PAUSED_MS (3600 * (int64_t)1000)
#define PAUSE_AGAIN_MS 500
#define PAUSE_MUCH_LATER_MS 60000

struct e2b_sandbox {
    TAILQ_ENTRY(e2b_sandbox) link;
    struct e2b *e2b;
    struct tenant *tenant;
    struct e2b_facts facts;
    unsigned holds;      /* one is the list's */
    struct event *timer; /* NULL once it is forgotten */
    uint64_t ends_ms;    /* by clock_ms() */
    struct {
        const struct e2b_part *kind;
        void *state;
    } parts[PARTS_MAX];
};

struct e2b {
    const struct site *site;
    TAILQ_HEAD(, e2b_sandbox) sandboxes;
    void *by_id; /* a tree of the ids within their facts */
    int64_t last_start_us;
};

static int compare_ids(const void *one, const void *other)
{
    return strcmp(one, other);
}

struct e2b *e2b_new(const struct site *site)
{
    struct e2b *e2b = mem_alloc(sizeof *e2b);
    *e2b = (struct e2b){site, TAILQ_HEAD_INITIALIZER(e2b->sandboxes)};
    return e2b;
}

void e2b_free(struct e2b *e2b)
{
    for (struct e2b_sandbox *sandbox = e2b_next(e2b, NULL), *next; sandbox; sandbox = next) {
        next = e2b_next(e2b, sandbox);
        e2b_forget(sandbox);
    }
    free(e2b);
}

const struct site *e2b_site(const struct e2b *e2b)
{
    return e2b->site;
}

struct e2b_sandbox *e2b_hold(struct e2b_sandbox *sandbox)
{
    sandbox->holds++;
    return sandbox;
}

void e2b_release(struct e2b_sandbox *sandbox)
{
    if (--sandbox->holds)
        return;
    for (size_t i = 0; i < PARTS_MAX && sandbox->parts[i].kind; i++) {
        if (sandbox->parts[i].kind->clear)
            sandbox->parts[i].kind->clear(sandbox->parts[i].state);
        free(sandbox->parts[i].state);
    }
    e2b_facts_free(&sandbox->facts);
    free(sandbox);
}

void e2b_forget(struct e2b_sandbox *sandbox)
{
    if (!sandbox->timer)
        return;
    loop_drop(&sandbox->timer);
    tdelete(sandbox->facts.id, &sandbox->e2b->by_id, compare_ids);
    TAILQ_REMOVE(&sandbox->e2b->sandboxes, sandbox, link);
    e2b_release(sandbox);
}

/* Negative once it is overdue. */
static int64_t retention_left_ms(const struct e2b_facts *facts)
{
    int64_t retention_ms = 1000 * (int64_t)facts->terms.retention_s;
    return retention_ms ? facts->ends_ms + retention_ms - e2b_now_us() / 1000 : INT64_MAX;
}

/* Its timeout takes the place of sessions.idle. */
static void plan_look(const struct e2b_sandbox *sandbox)
{
    uint64_t now = clock_ms(), ms = sandbox->ends_ms > now ? sandbox->ends_ms - now : 0;
    uint64_t idle_ms = service_config(e2b_site_of(sandbox)->service)->sessions.idle_ms;
    ms = ms < LOOK_EVERY_MS ? ms : LOOK_EVERY_MS;
    ms = ms < idle_ms / 4 ? ms : idle_ms / 4 + 1;
    if (sandbox->facts.paused) {
        int64_t left_ms = retention_left_ms(&sandbox->facts);
        ms = (uint64_t)(left_ms < 0                   ? 0
                        : left_ms < LOOK_AT_PAUSED_MS ? left_ms
                                                      : LOOK_AT_PAUSED_MS);
    }
    loop_set_timer(sandbox->timer, ms);
}

/* One that can't be paused goes on, since its client asked that nothing be lost. */
static void on_looked(void *context, struct e2b_sandbox *found, const struct err *err)
{
    (void)found;
    struct e2b_sandbox *sandbox = context;
    if (err && sandbox->timer) {
        bool passes = err->kind == ERR_BUSY || err->kind == ERR_STOPPING;
        if (!passes)
            err_log("the sandbox %s: %s", sandbox->facts.id, err->text);
        loop_set_timer(sandbox->timer, passes ? PAUSE_AGAIN_MS : PAUSE_MUCH_LATER_MS);
    }
    e2b_release(sandbox);
}

static void on_timer(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct e2b_sandbox *sandbox = context;
    const struct e2b_facts *facts = &sandbox->facts;
    struct session *session = e2b_session(sandbox, NULL);
    bool runs = session && !facts->paused, is_due = runs && clock_ms() >= sandbox->ends_ms;
    if (runs)
        session_note_use(session);
    if (runs && !is_due) {
        plan_look(sandbox);
        return;
    }
    bool has_expired = !session && facts->paused && retention_left_ms(facts) <= 0;
    enum paused_verb verb = is_due && facts->terms.auto_pause ? PAUSED_PAUSE
                            : is_due || has_expired           ? PAUSED_CLOSE
                                                              : PAUSED_DESCRIBE;
    e2b_ask(sandbox->e2b, sandbox->tenant, verb, facts->id,
            (struct e2b_reply){on_looked, e2b_hold(sandbox)});
}

void e2b_set_timeout(struct e2b_sandbox *sandbox, uint64_t seconds)
{
    sandbox->facts.paused = false;
    sandbox->facts.ends_ms = e2b_now_us() / 1000 + 1000 * (int64_t)seconds;
    sandbox->ends_ms = clock_ms() + 1000 * seconds;
    plan_look(sandbox);
}

static void attach(const struct e2b_sandbox *sandbox)
{
    struct session *session = e2b_session(sandbox, NULL);
    AUTO_FREE char *text = e2b_facts_write(&sandbox->facts);
    struct err err;
    if (session && session_attach(session, text, &err) < 0)
        err_log("the sandbox %s: %s", sandbox->facts.id, err.text);
}

void e2b_set_retention(struct e2b_sandbox *sandbox, uint64_t seconds)
{
    sandbox->facts.terms.retention_s = seconds;
    attach(sandbox);
    plan_look(sandbox);
}

static struct e2b_sandbox *add(struct e2b *e2b, struct tenant *tenant, struct e2b_facts facts)
{
    struct e2b_sandbox *sandbox = mem_alloc(sizeof *sandbox);
    *sandbox = (struct e2b_sandbox){.e2b = e2b,
                                    .tenant = tenant,
                                    .facts = facts,
                                    .holds = 1,
                                    .timer = loop_timer(e2b->site->events, on_timer, sandbox)};
    TAILQ_INSERT_TAIL(&e2b->sandboxes, sandbox, link);
    if (!tsearch(sandbox->facts.id, &e2b->by_id, compare_ids))
        abort();
    return sandbox;
}

struct e2b_sandbox *e2b_add(struct e2b *e2b, struct tenant *tenant, struct session *session,
                            const struct e2b_terms *terms, const char *idempotency_key)
{
    struct e2b_facts facts = e2b_facts_new(session_id(session), terms, session_policy(session),
                                           session_metadata(session));
    facts.idempotency_key = mem_strdup(idempotency_key);
    facts.started_us = e2b->last_start_us =
        facts.started_us > e2b->last_start_us ? facts.started_us : e2b->last_start_us + 1;
    struct e2b_sandbox *sandbox = add(e2b, tenant, facts);
    attach(sandbox);
    return sandbox;
}

struct question {
    struct e2b *e2b;
    struct tenant *tenant;
    char *id;
    struct e2b_reply reply;
};

/* NULL if that session is no sandbox. An answer may be out of date, so whether it runs is asked. */
static struct e2b_sandbox *learn(const struct question *question, const json_t *description)
{
    struct e2b_sandbox *sandbox =
        e2b_find(question->e2b, member_text_or(description, "session_id", ""));
    struct e2b_facts facts;
    if (!sandbox && e2b_facts_read(description, &facts))
        sandbox = add(question->e2b, question->tenant, facts);
    if (!sandbox || sandbox->tenant != question->tenant)
        return NULL;
    bool runs = e2b_session(sandbox, NULL);
    if (runs && sandbox->facts.paused)
        e2b_set_timeout(sandbox, E2B_DEFAULT_TIMEOUT_S);
    if (!runs && member_is(description, "state", "paused")) {
        sandbox->facts.paused = true;
        e2b_read_time(member_text_or(description, "paused_at", ""), &sandbox->facts.ends_ms);
    }
    plan_look(sandbox);
    return sandbox;
}

static void on_answer(void *context, json_t *answer, const struct err *err)
{
    AUTO_FREE struct question *question = context;
    AUTO_FREE char *id = question->id;
    const json_t *list = json_object_get(answer, "sessions");
    for (size_t i = 0; i < json_array_size(list); i++)
        learn(question, json_array_get(list, i));
    struct e2b_sandbox *known = id ? e2b_find(question->e2b, id) : NULL;
    if (known && known->tenant == question->tenant && (err ? err->kind == ERR_NOT_FOUND : !answer))
        e2b_forget(known);
    struct e2b_sandbox *sandbox = id && answer && !err ? learn(question, answer) : NULL;
    struct err missing;
    if (err ? err->kind == ERR_NOT_FOUND : id && answer && !sandbox) {
        err_refuse(&missing, ERR_NOT_FOUND, "the sandbox was not found");
        err = &missing;
    }
    question->reply.done(question->reply.context, sandbox, err);
}

void e2b_ask(struct e2b *e2b, struct tenant *tenant, enum paused_verb verb, const char *id,
             struct e2b_reply reply)
{
    struct question *question = mem_alloc(sizeof *question);
    *question = (struct question){e2b, tenant, mem_strdup(id), reply};
    struct paused_request request = {verb, question->id, .with_attachment = true};
    struct err err;
    if (tenant_is_removed(tenant))
        err_refuse(&err, ERR_NOT_FOUND, "the tenant has been removed");
    else if (tenant_session_call(tenant, request,
                                 (struct session_reply){on_answer, question, reply.trace_id},
                                 &err) == 0)
        return;
    on_answer(question, NULL, &err);
}

struct e2b_sandbox *e2b_next(const struct e2b *e2b, const struct e2b_sandbox *sandbox)
{
    return sandbox ? TAILQ_NEXT(sandbox, link) : TAILQ_FIRST(&e2b->sandboxes);
}

struct e2b_sandbox *e2b_find(const struct e2b *e2b, const char *id)
{
    char **found = tfind(id, &e2b->by_id, compare_ids);
    return found ? (struct e2b_sandbox *)(*found - offsetof(struct e2b_sandbox, facts.id)) : NULL;
}

const struct e2b_facts *e2b_facts(const struct e2b_sandbox *sandbox)
{
    return &sandbox->facts;
}

struct tenant *e2b_tenant(const struct e2b_sandbox *sandbox)
{
    return sandbox->tenant;
}

const struct site *e2b_site_of(const struct e2b_sandbox *sandbox)
{
    return sandbox->e2b->site;
}

struct session *e2b_session(const struct e2b_sandbox *sandbox, struct err *err)
{
    return tenant_find_session(sandbox->tenant, sandbox->facts.id, err);
}

void *e2b_part(struct e2b_sandbox *sandbox, const struct e2b_part *kind)
{
    size_t i = 0;
    while (sandbox->parts[i].kind && sandbox->parts[i].kind != kind)
        if (++i == PARTS_MAX)
            abort();
    if (!sandbox->parts[i].kind)
        sandbox->parts[i].state = mem_alloc(kind->size);
    sandbox->parts[i].kind = kind;
    return sandbox->parts[i].state;
}

void e2b_refuse_gone(struct api_call *call, const char *id)
{
    api_refuse(call, E2B_STATUS_GONE, "the sandbox %.40s was not found", id);
}

int e2b_explain(const struct e2b_sandbox *sandbox, struct err *err)
{
    struct err why;
    if (e2b_session(sandbox, &why))
        return api_status_of(err);
    err_refuse(err, ERR_NOT_FOUND, "the sandbox %s was not found: %s", sandbox->facts.id,
               why.kind == ERR_STOPPING || sandbox->facts.paused ? "it is paused" : why.text);
    return E2B_STATUS_GONE;
}

struct e2b_sandbox *e2b_sandbox_for(struct api_call *call)
{
    const char *id = api_target(call)->session_id;
    struct e2b_sandbox *sandbox = e2b_find(api_site(call)->e2b, id);
    if (sandbox && sandbox->tenant == api_tenant(call))
        return sandbox;
    e2b_refuse_gone(call, id);
    return NULL;
}

void e2b_fail(struct api_call *call, const struct err *err)
{
    const struct e2b_sandbox *sandbox = e2b_sandbox_for(call);
    struct err told = *err;
    if (sandbox && e2b_explain(sandbox, &told) == E2B_STATUS_GONE)
        api_refuse(call, E2B_STATUS_GONE, "%s", told.text);
    else if (sandbox)
        api_fail(call, err);
}

struct session *e2b_session_for(struct api_call *call)
{
    struct err err;
    const struct e2b_sandbox *sandbox = e2b_sandbox_for(call);
    struct session *session = sandbox ? e2b_session(sandbox, &err) : NULL;
    if (sandbox && !session)
        e2b_fail(call, &err);
    return session;
}
