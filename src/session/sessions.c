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
    struct session_options *options; /* until it is gone */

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
    struct sessions_hooks hooks;
    struct entries living;
    struct entries ended; /* the oldest first */
    unsigned ended_count;
    bool closed;
    uint64_t opened; /* how many have been */
};

static void entry_free(struct entries *list, struct entry *entry)
{
    TAILQ_REMOVE(list, entry, link);
    free(entry->id);
    free(entry->tenant);
    session_options_free(entry->options);
    free(entry->why_ended);
    free(entry);
}

static bool is_open(const struct entry *entry)
{
    return !entry->session || !session_why_ended(entry->session);
}

static void on_idle(void *context)
{
    const struct entry *entry = context;
    entry->sessions->hooks.idle(entry->sessions->hooks.context, entry->session);
}

static void on_gone(void *context, enum session_end how, const char *why)
{
    struct entry *entry = context;
    struct sessions *sessions = entry->sessions;
    sessions->hooks.gone(sessions->hooks.context, entry->options, how);
    entry->session = NULL;
    entry->ending = how;
    entry->why_ended = mem_strdup(why);
    session_options_free(mem_take(&entry->options));
    if (sessions->ended_count == ENDED_KEPT)
        entry_free(&sessions->ended, TAILQ_FIRST(&sessions->ended));
    else
        sessions->ended_count++;
    TAILQ_REMOVE(&sessions->living, entry, link);
    TAILQ_INSERT_TAIL(&sessions->ended, entry, link);
}

static uint64_t or_default(uint64_t bound, uint64_t fallback)
{
    return bound ? bound : fallback;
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
    struct session_options *options = entry->options;
    struct session_parts parts = {sessions->events,
                                  sessions->workers,
                                  sessions->runs,
                                  entry->id,
                                  options->agent_id,
                                  options->caller,
                                  pool,
                                  pool_setup(pool),
                                  box,
                                  options->tags,
                                  options};
    parts.serial = ++sessions->opened;
    entry->session = session_new(&(struct session_start){
        parts, or_default(options->idle_ms, SESSION_DEFAULT_IDLE_MS),
        or_default(options->age_ms, SESSION_DEFAULT_AGE_MS), on_gone, on_idle, entry});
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

int sessions_check_room(const struct sessions *sessions, const struct session_options *options,
                        uint64_t more, struct err *err)
{
    uint64_t count = 0, max = or_default(options->max_sessions, SESSION_DEFAULT_MAX);
    const struct entry *other;
    TAILQ_FOREACH (other, &sessions->living, link)
        count += is_open(other) && text_same(other->tenant, options->tenant);
    if (count >= max)
        return err_refuse(err, ERR_QUOTA, "%lu sessions are open, the most there may be; close one",
                          (unsigned long)count);
    if (more > max - count)
        return err_refuse(err, ERR_QUOTA, "there is room for %lu more sessions, and not for %lu",
                          (unsigned long)(max - count), (unsigned long)more);
    return 0;
}

static int check_options(const struct sessions *sessions, const struct session_options *options,
                         struct err *err)
{
    if (sessions->closed)
        return err_refuse(err, ERR_STOPPING, "the engine is stopping");
    int rc = sessions_check_room(sessions, options, 1, err);
    if (rc < 0 || (rc = session_options_check_attachment(options->attachment, err)) < 0)
        return rc;
    if (options->policy->limits.processes < 2)
        return err_refuse(err, ERR_INVALID, "a session needs limits.processes of at least 2");
    rc = request_check_agent(options->agent_id, err);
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
        .id = options->id ? mem_strdup(options->id)
                          : mem_printf("%s%s", options->id_prefix ? options->id_prefix : "", uuid),
        .tenant = mem_strdup(options->tenant),
        .options = session_options_copy(options),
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
    /* The newest, since one that is resumed keeps its id. */
    TAILQ_FOREACH_REVERSE(entry, list, entries, link)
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
    if (why &&
        (entry->session ? session_was_paused(entry->session) : entry->ending == SESSION_PAUSED))
        err_refuse(err, ERR_STOPPING, "the session has been paused; call again, which resumes it");
    else
        err_refuse(err, ERR_NOT_FOUND, "there is no such session: %s%s",
                   why ? "it ended because " : "",
                   why ? why : "it may have expired or been closed");
    return NULL;
}

void sessions_each(const struct sessions *sessions,
                   void (*visit)(void *context, struct session *session), void *context)
{
    const struct entry *entry;
    TAILQ_FOREACH (entry, &sessions->living, link)
        if (entry->session && is_open(entry))
            visit(context, entry->session);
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
    sessions->closed = true;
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
                              struct pools *pools, struct runs *runs, struct sessions_hooks hooks)
{
    struct sessions *sessions = mem_alloc(sizeof *sessions);
    *sessions = (struct sessions){events,
                                  workers,
                                  pools,
                                  runs,
                                  hooks,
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
