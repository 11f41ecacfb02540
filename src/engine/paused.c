#include "engine/paused.h"

#include "base/clock.h"
#include "base/text.h"
#include "engine/pausing.h"
#include "io/loop.h"

#include <search.h>
#include <string.h>

/* Each takes a processor and a disk for a while. It is for each tenant, since a session can make
 * its pause last for minutes. */
#define PAUSES_AT_ONCE 4
/* For the call that has had a session resumed to get into it, before the next pause. */
#define GRACE_MS 50

enum cause { ASKED, IDLE, SHUTDOWN };

struct call {
    TAILQ_ENTRY(call) link;
    struct paused *paused;
    struct sleeper *sleeper; /* NULL for a listing */
    struct paused_request request;
    struct session_options *options; /* owns what the request points to */
    enum cause cause;
    struct session_reply reply;
};

/* A session with calls that wait, or one that is remembered. */
struct sleeper {
    char *key; /* first */
    char *id;
    struct paused *paused;
    TAILQ_HEAD(, call) calls; /* the first is under way */
    struct event *next;
    bool is_changing;
    uint64_t grace_ends_ms;
    bool was_tried; /* for the shutdown */
    /* Where each caller states its own policy, the calls that resume a session state none. */
    struct session_options *remembered;
    bool was_paused_here;
    TAILQ_ENTRY(sleeper) link; /* while it waits to be paused, and while it is being */
};

struct paused {
    struct keeping *keeping;
    void *sleepers;
    TAILQ_HEAD(, sleeper) waiting, pausing;
};

static int compare(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* A tenant's name has no slash. */
static char *key_of(const char *tenant, const char *id)
{
    return mem_printf("%s/%s", tenant ? tenant : "", id);
}

static struct sleeper *find(const struct paused *paused, const char *tenant, const char *id)
{
    AUTO_FREE char *key = key_of(tenant, id);
    struct sleeper **found = tfind(&key, &paused->sleepers, compare);
    return found ? *found : NULL;
}

static void sleeper_free(void *context)
{
    struct sleeper *sleeper = context;
    loop_drop(&sleeper->next);
    session_options_free(sleeper->remembered);
    free(sleeper->key);
    free(sleeper->id);
    free(sleeper);
}

static void remember(struct sleeper *sleeper, const struct session_options *options, bool is_own)
{
    struct session_options *old = sleeper->remembered;
    sleeper->remembered = options ? session_options_copy(options) : NULL;
    sleeper->was_paused_here = is_own;
    session_options_free(old);
}

static void call_free(struct call *call)
{
    call->paused->keeping->calls--;
    session_options_free(call->options);
    free(call);
}

static void finish(void *context, json_t *answer, const struct err *err)
{
    struct call *call = context;
    struct sleeper *sleeper = call->sleeper;
    sleeper->is_changing = false;
    if (call->request.verb == PAUSED_RESUME && !err)
        sleeper->grace_ends_ms = clock_ms() + GRACE_MS;
    if (call->reply.done)
        call->reply.done(call->reply.context, answer, err);
    else if (err && err->kind != ERR_NOT_FOUND)
        err_log("can't pause the session %s: %s", sleeper->id, err->text);
    TAILQ_REMOVE(&sleeper->calls, call, link);
    call_free(call);
    loop_wake(sleeper->next);
}

static struct session *running(const struct call *call, struct err *err)
{
    return sessions_find(call->paused->keeping->sessions, call->options->tenant, call->sleeper->id,
                         err);
}

/* The engine may know better why there is none. */
static void fail_as_gone(struct call *call, json_t *holder)
{
    struct err err;
    running(call, &err);
    if (err.kind != ERR_NOT_FOUND)
        err_refuse(&err, ERR_NOT_FOUND,
                   "there is no such session: it was paused, and has since expired or been closed");
    finish(call, holder, &err);
}

static void on_stored(void *context, json_t *answer, const struct err *err)
{
    struct call *call = context;
    struct sleeper *sleeper = call->sleeper;
    enum paused_verb verb = call->request.verb;
    bool is_gone = err && err->kind == ERR_NOT_FOUND;
    if (is_gone || (!err && (verb == PAUSED_RESUME || verb == PAUSED_CLOSE)))
        remember(sleeper, NULL, false);
    else if (!err && !call->request.resolve && !sleeper->was_paused_here)
        remember(sleeper, &call->request.options, false);
    if (is_gone)
        fail_as_gone(call, answer);
    else
        finish(call, answer, err);
}

static void ask_store(struct call *call)
{
    struct sleeper *sleeper = call->sleeper;
    struct paused_request *request = &call->request;
    if (sleeper->remembered && (sleeper->was_paused_here || !request->options.policy)) {
        request->options.policy = sleeper->remembered->policy;
        request->options.inherited = sleeper->remembered->inherited;
        request->options.caller = sleeper->remembered->caller;
    }
    sleeper->is_changing = request->verb == PAUSED_RESUME;
    if (request->options.policy)
        paused_store_start(call->paused->keeping, request,
                           (struct session_reply){on_stored, call, call->reply.trace_id});
    else
        fail_as_gone(call, NULL);
}

static void start_waiting_pauses(struct paused *paused);

static void on_paused(void *context, json_t *none, const struct err *err)
{
    (void)none;
    struct call *call = context;
    struct paused *paused = call->paused;
    TAILQ_REMOVE(&paused->pausing, call->sleeper, link);
    if (err && running(call, NULL))
        remember(call->sleeper, NULL, false);
    if (err || call->cause != ASKED)
        finish(call, NULL, err);
    else
        ask_store(call);
    start_waiting_pauses(paused);
}

static const char *tenant_of(const struct sleeper *sleeper)
{
    return TAILQ_FIRST(&sleeper->calls)->options->tenant;
}

static bool has_turn(const struct paused *paused, const struct sleeper *sleeper)
{
    unsigned count = 0;
    const struct sleeper *other;
    TAILQ_FOREACH (other, &paused->pausing, link)
        count += text_same(tenant_of(other), tenant_of(sleeper));
    return count < PAUSES_AT_ONCE;
}

static struct sleeper *next_to_pause(const struct paused *paused)
{
    struct sleeper *next = TAILQ_FIRST(&paused->waiting);
    while (next && !has_turn(paused, next))
        next = TAILQ_NEXT(next, link);
    return next;
}

static void start_waiting_pauses(struct paused *paused)
{
    for (struct sleeper *next; (next = next_to_pause(paused));) {
        TAILQ_REMOVE(&paused->waiting, next, link);
        struct call *call = TAILQ_FIRST(&next->calls);
        struct err err;
        const struct session *session = running(call, &err);
        if (!session || (call->cause == IDLE && !session_is_overdue(session))) {
            finish(call, NULL, session ? NULL : &err);
            continue;
        }
        if (call->cause == ASKED && !call->request.resolve)
            remember(next, session_parts(session)->options, true);
        next->is_changing = true;
        TAILQ_INSERT_TAIL(&paused->pausing, next, link);
        pausing_start(paused->keeping, session, call->cause == SHUTDOWN,
                      (struct session_reply){on_paused, call, call->reply.trace_id});
    }
}

static json_t *describe(const struct call *call, const struct session *session)
{
    json_t *shown = session_describe(session);
    if (call->request.with_attachment)
        json_object_set_new(shown, "attachment", codec_json_string(session_attachment(session)));
    return shown;
}

static void serve(struct call *call)
{
    struct session *session = running(call, NULL);
    if (!session && call->cause != ASKED) {
        finish(call, NULL, NULL);
    } else if (!session) {
        ask_store(call);
    } else if (call->request.verb == PAUSED_PAUSE) {
        TAILQ_INSERT_TAIL(&call->paused->waiting, call->sleeper, link);
        start_waiting_pauses(call->paused);
    } else if (call->request.verb == PAUSED_CLOSE) {
        session_close(session);
        finish(call, NULL, NULL);
    } else {
        json_auto_t *shown = describe(call, session);
        finish(call, shown, NULL);
    }
}

static void on_next(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct sleeper *sleeper = context;
    struct call *call = TAILQ_FIRST(&sleeper->calls);
    uint64_t now = clock_ms();
    if (now < sleeper->grace_ends_ms && (!call || call->request.verb == PAUSED_PAUSE)) {
        loop_set_timer(sleeper->next, sleeper->grace_ends_ms - now);
    } else if (call) {
        event_del(sleeper->next);
        serve(call);
    } else if (!sleeper->remembered && !sleeper->was_tried) {
        tdelete(sleeper, &sleeper->paused->sleepers, compare);
        sleeper_free(sleeper);
    }
}

static struct sleeper *find_or_add(struct paused *paused, const char *tenant, const char *id)
{
    struct sleeper *sleeper = find(paused, tenant, id);
    if (sleeper)
        return sleeper;
    sleeper = mem_alloc(sizeof *sleeper);
    *sleeper = (struct sleeper){key_of(tenant, id), mem_strdup(id), paused,
                                TAILQ_HEAD_INITIALIZER(sleeper->calls),
                                loop_timer(paused->keeping->events, on_next, sleeper)};
    if (!tsearch(sleeper, &paused->sleepers, compare))
        abort();
    return sleeper;
}

static void add_running(void *context, struct session *session)
{
    void **pair = context;
    const struct call *call = pair[0];
    if (text_same(session_parts(session)->options->tenant, call->options->tenant))
        json_object_set_new(pair[1], session_id(session), describe(call, session));
}

/* One that is being paused or resumed is in both lists for a moment. */
static void on_listed(void *context, json_t *stored, const struct err *err)
{
    struct call *call = context;
    json_auto_t *by_id = json_object(), *answer = json_pack("{s[]}", "sessions");
    sessions_each(call->paused->keeping->sessions, add_running, (void *[]){call, by_id});
    for (size_t i = 0; i < json_array_size(stored); i++) {
        json_t *shown = json_array_get(stored, i);
        const char *id = json_string_value(json_object_get(shown, "session_id"));
        if (json_object_get(by_id, id))
            continue;
        json_object_set(by_id, id, shown);
        struct sleeper *sleeper =
            call->request.resolve ? NULL : find_or_add(call->paused, call->options->tenant, id);
        if (sleeper && !sleeper->remembered)
            remember(sleeper, call->options, false);
    }
    for (void *at = json_object_iter(by_id); at; at = json_object_iter_next(by_id, at))
        json_array_append(json_object_get(answer, "sessions"), json_object_iter_value(at));
    if (err)
        err_log("can't list the paused sessions: %s", err->text);
    call->reply.done(call->reply.context, answer, NULL);
    call_free(call);
}

static void start(struct paused *paused, const struct paused_request *request, enum cause cause,
                  struct session_reply reply)
{
    struct call *call = mem_alloc(sizeof *call);
    *call = (struct call){.paused = paused,
                          .request = *request,
                          .options = session_options_copy(&request->options),
                          .cause = cause,
                          .reply = reply};
    call->request.options = *call->options;
    paused->keeping->calls++;
    if (request->verb == PAUSED_LIST) {
        paused_store_start(paused->keeping, &call->request,
                           (struct session_reply){on_listed, call});
        return;
    }
    struct sleeper *sleeper = call->sleeper =
        find_or_add(paused, request->options.tenant, request->id);
    call->request.id = sleeper->id;
    if (TAILQ_EMPTY(&sleeper->calls))
        loop_wake(sleeper->next);
    TAILQ_INSERT_TAIL(&sleeper->calls, call, link);
}

void paused_start(struct paused *paused, const struct paused_request *request,
                  struct session_reply reply)
{
    start(paused, request, ASKED, reply);
}

bool paused_is_changing(const struct paused *paused, const char *tenant, const char *id)
{
    const struct sleeper *sleeper =
        paused && paused->keeping->calls ? find(paused, tenant, id) : NULL;
    return sleeper && sleeper->is_changing;
}

static void take(struct paused *paused, const struct session *session, enum cause cause)
{
    struct paused_request request = {
        PAUSED_PAUSE, session_id(session), {.tenant = session_parts(session)->options->tenant}};
    start(paused, &request, cause, (struct session_reply){0});
}

void paused_take_idle(struct paused *paused, struct session *session)
{
    take(paused, session, IDLE);
}

static void take_untried(void *paused, struct session *session)
{
    struct sleeper *sleeper =
        find_or_add(paused, session_parts(session)->options->tenant, session_id(session));
    if (!sleeper->was_tried)
        take(paused, session, SHUTDOWN);
    sleeper->was_tried = true;
}

bool paused_take_all(struct paused *paused)
{
    sessions_each(paused->keeping->sessions, take_untried, paused);
    return !paused->keeping->calls;
}

struct paused *paused_new(struct keeping *keeping)
{
    struct paused *paused = mem_alloc(sizeof *paused);
    *paused = (struct paused){keeping, .waiting = TAILQ_HEAD_INITIALIZER(paused->waiting),
                              .pausing = TAILQ_HEAD_INITIALIZER(paused->pausing)};
    return paused;
}

void paused_free(struct paused *paused)
{
    if (paused)
        tdestroy(paused->sleepers, sleeper_free);
    free(paused);
}
