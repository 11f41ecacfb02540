#include "session/sessions.h"

#include "base/text.h"
#include "session/opening.h"

#include <string.h>

/* How many ended sessions can still say why. */
#define ENDED_KEPT 1024

struct entry {
    TAILQ_ENTRY(entry) link;
    struct sessions *sessions;
    char *id;
    char *tenant;
    char *agent_id;
    char *caller;
    struct tags tags;
    uint64_t idle_ms;
    uint64_t age_ms;

    struct session_reply reply; /* while it is being opened, */
    bool unwanted;              /* during which it may be told to end, */
    enum session_end ending;    /* in this way */
    struct session *session;    /* then, until it is gone; */
    char *why_ended;            /* and after */
};

TAILQ_HEAD(entries, entry);

struct sessions {
    struct event_base *events;
    struct workers *workers;
    struct pools *pools;
    struct runs *runs;
    struct entries living;
    struct entries ended; /* the oldest first */
    unsigned ended_count;
};

static void entry_free(struct entries *list, struct entry *entry)
{
    TAILQ_REMOVE(list, entry, link);
    free(entry->id);
    free(entry->tenant);
    free(entry->agent_id);
    free(entry->caller);
    tags_free(&entry->tags);
    free(entry->why_ended);
    free(entry);
}

static bool is_open(const struct entry *entry)
{
    return !entry->session || !session_why_ended(entry->session);
}

static void on_gone(void *context, const char *why)
{
    struct entry *entry = context;
    struct sessions *sessions = entry->sessions;
    entry->session = NULL;
    entry->why_ended = mem_strdup(why);
    if (sessions->ended_count == ENDED_KEPT)
        entry_free(&sessions->ended, TAILQ_FIRST(&sessions->ended));
    else
        sessions->ended_count++;
    TAILQ_REMOVE(&sessions->living, entry, link);
    TAILQ_INSERT_TAIL(&sessions->ended, entry, link);
}

static void on_opened(void *context, struct pool *pool, struct box *box, const struct err *err)
{
    struct entry *entry = context;
    struct sessions *sessions = entry->sessions;
    struct session_reply reply = entry->reply;
    if (!box) {
        entry_free(&sessions->living, entry);
        reply.done(reply.context, NULL, err);
        return;
    }
    struct session_parts parts = {sessions->events,
                                  sessions->workers,
                                  sessions->runs,
                                  entry->id,
                                  entry->agent_id,
                                  entry->caller,
                                  pool,
                                  pool_setup(pool),
                                  box,
                                  entry->tags};
    entry->session =
        session_new(&(struct session_start){parts, entry->idle_ms, entry->age_ms, on_gone, entry});
    if (entry->unwanted) {
        struct err refusal;
        session_end(entry->session, entry->ending);
        err_refuse(&refusal, ERR_NOT_FOUND, "the session has ended: %s",
                   session_why_ended(entry->session));
        reply.done(reply.context, NULL, &refusal);
        return;
    }
    json_auto_t *description = session_describe(entry->session);
    reply.done(reply.context, description, NULL);
}

static uint64_t or_default(uint64_t bound, uint64_t fallback)
{
    return bound ? bound : fallback;
}

static int check_options(const struct sessions *sessions, const struct session_options *options,
                         struct err *err)
{
    uint64_t count = 0;
    const struct entry *other;
    TAILQ_FOREACH (other, &sessions->living, link)
        count += is_open(other) && text_same(other->tenant, options->tenant);
    if (count >= or_default(options->max_sessions, SESSION_DEFAULT_MAX))
        return err_refuse(err, ERR_QUOTA, "%lu sessions are open, the most there may be; close one",
                          (unsigned long)count);
    if (options->policy->limits.processes < 2)
        return err_refuse(err, ERR_INVALID, "a session needs limits.processes of at least 2");
    int rc = request_check_agent(options->agent_id, err);
    if (rc == 0)
        rc = tags_check(&options->tags, err);
    return rc < 0 ? rc : request_check_variables(options->policy, &options->env, err);
}

int sessions_open(struct sessions *sessions, const struct session_options *options,
                  struct session_reply reply, struct err *err)
{
    int rc = check_options(sessions, options, err);
    if (rc < 0)
        return rc;
    char uuid[CODEC_UUID_SIZE];
    codec_uuid(uuid);
    struct entry *entry = mem_alloc(sizeof *entry);
    *entry = (struct entry){
        .sessions = sessions,
        .id = mem_printf("%s%s", options->id_prefix ? options->id_prefix : "", uuid),
        .tenant = mem_strdup(options->tenant),
        .agent_id = mem_strdup(options->agent_id),
        .caller = mem_strdup(options->caller),
        .tags = tags_copy(&options->tags),
        .idle_ms = or_default(options->idle_ms, SESSION_DEFAULT_IDLE_MS),
        .age_ms = or_default(options->age_ms, SESSION_DEFAULT_AGE_MS),
        .reply = reply,
    };
    TAILQ_INSERT_TAIL(&sessions->living, entry, link);
    struct pool_order order = {options->tenant, options->policy, options->inherited,
                               .persistent = true};
    opening_start(sessions->events, sessions->pools, &order, &options->env,
                  (struct opening_reply){on_opened, entry});
    return 0;
}

static const struct entry *find_in(const struct entries *list, const char *tenant, const char *id)
{
    const struct entry *entry;
    TAILQ_FOREACH (entry, list, link)
        if (strcmp(entry->id, id) == 0 && text_same(entry->tenant, tenant))
            break;
    return entry;
}

struct session *sessions_find(const struct sessions *sessions, const char *tenant, const char *id,
                              struct err *err)
{
    const struct entry *entry = find_in(&sessions->living, tenant, id);
    if (entry && entry->session && is_open(entry))
        return entry->session;
    const char *why = NULL;
    if (entry && entry->session)
        why = session_why_ended(entry->session);
    else if ((entry = find_in(&sessions->ended, tenant, id)))
        why = entry->why_ended;
    err_refuse(err, ERR_NOT_FOUND, "there is no such session: %s%s", why ? "it ended because " : "",
               why ? why : "it may have expired or been closed");
    return NULL;
}

json_t *sessions_list(const struct sessions *sessions, const char *tenant)
{
    json_t *list = json_array();
    const struct entry *entry;
    TAILQ_FOREACH (entry, &sessions->living, link)
        if (entry->session && is_open(entry) && text_same(entry->tenant, tenant))
            json_array_append_new(list, session_describe(entry->session));
    return list;
}

static void end(struct entry *entry, enum session_end how)
{
    entry->unwanted = true;
    entry->ending = how;
    if (entry->session)
        session_end(entry->session, how);
}

void sessions_end_tenant(struct sessions *sessions, const char *tenant)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &sessions->living, link)
        if (text_same(entry->tenant, tenant))
            end(entry, SESSION_TENANT_REMOVED);
}

void sessions_end_all(struct sessions *sessions)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &sessions->living, link)
        end(entry, SESSION_SHUTDOWN);
}

unsigned sessions_count_open(const struct sessions *sessions)
{
    unsigned count = 0;
    const struct entry *entry;
    TAILQ_FOREACH (entry, &sessions->living, link)
        count += is_open(entry);
    return count;
}

bool sessions_are_gone(const struct sessions *sessions)
{
    return TAILQ_EMPTY(&sessions->living);
}

struct sessions *sessions_new(struct event_base *events, struct workers *workers,
                              struct pools *pools, struct runs *runs)
{
    struct sessions *sessions = mem_alloc(sizeof *sessions);
    *sessions = (struct sessions){events,
                                  workers,
                                  pools,
                                  runs,
                                  TAILQ_HEAD_INITIALIZER(sessions->living),
                                  TAILQ_HEAD_INITIALIZER(sessions->ended)};
    return sessions;
}

void sessions_free(struct sessions *sessions)
{
    for (struct entry *entry = TAILQ_FIRST(&sessions->ended), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        entry_free(&sessions->ended, entry);
    }
    free(sessions);
}
