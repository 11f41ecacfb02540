#include "e2b/sandbox.h"

#include "base/clock.h"
#include "e2b/refusals.h"
#include "io/loop.h"

#include <string.h>
#include <sys/queue.h>

#define PARTS_MAX 8
#define LOOK_EVERY_MS 10000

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
};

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
    TAILQ_REMOVE(&sandbox->e2b->sandboxes, sandbox, link);
    e2b_release(sandbox);
}

/* Its timeout takes the place of sessions.idle. */
static void plan_look(const struct e2b_sandbox *sandbox)
{
    uint64_t now = clock_ms(), ms = sandbox->ends_ms > now ? sandbox->ends_ms - now : 0;
    uint64_t idle_ms = service_config(e2b_site_of(sandbox)->service)->sessions.idle_ms;
    ms = ms < LOOK_EVERY_MS ? ms : LOOK_EVERY_MS;
    loop_set_timer(sandbox->timer, ms < idle_ms / 4 ? ms : idle_ms / 4 + 1);
}

static void on_timer(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct e2b_sandbox *sandbox = context;
    struct session *session = e2b_session(sandbox, NULL);
    if (session && clock_ms() < sandbox->ends_ms) {
        session_note_use(session);
        plan_look(sandbox);
        return;
    }
    if (session)
        session_close(session);
    e2b_forget(sandbox);
}

void e2b_set_timeout(struct e2b_sandbox *sandbox, uint64_t seconds)
{
    sandbox->facts.paused = false;
    sandbox->facts.ends_ms = e2b_now_us() / 1000 + 1000 * (int64_t)seconds;
    sandbox->ends_ms = clock_ms() + 1000 * seconds;
    plan_look(sandbox);
}

struct e2b_sandbox *e2b_add(struct e2b *e2b, struct tenant *tenant, struct e2b_facts facts)
{
    struct e2b_sandbox *sandbox = mem_alloc(sizeof *sandbox);
    *sandbox = (struct e2b_sandbox){.e2b = e2b,
                                    .tenant = tenant,
                                    .facts = facts,
                                    .holds = 1,
                                    .timer = loop_timer(e2b->site->events, on_timer, sandbox)};
    TAILQ_INSERT_TAIL(&e2b->sandboxes, sandbox, link);
    return sandbox;
}

struct e2b_sandbox *e2b_next(const struct e2b *e2b, const struct e2b_sandbox *sandbox)
{
    return sandbox ? TAILQ_NEXT(sandbox, link) : TAILQ_FIRST(&e2b->sandboxes);
}

struct e2b_sandbox *e2b_find(const struct e2b *e2b, const char *id)
{
    struct e2b_sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &e2b->sandboxes, link)
        if (strcmp(sandbox->facts.id, id) == 0)
            break;
    return sandbox;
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
    err_refuse(err, ERR_NOT_FOUND, "the sandbox %s was not found: %s", sandbox->facts.id, why.text);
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
