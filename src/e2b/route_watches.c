#include "e2b/route_watches.h"

#include "base/member.h"
#include "e2b/places.h"
#include "e2b/sandbox.h"
#include "e2b/stream.h"
#include "e2b/wire.h"
#include "session/watch.h"

#include <sys/queue.h>

/* Each takes one of the host's few inotify instances. */
#define WATCHERS_MAX 8
#define KEPT_EVENTS_MAX 10000

struct watcher {
    LIST_ENTRY(watcher) link;
    struct e2b_sandbox *sandbox; /* held while there is a watch */
    struct watch *watch;         /* NULL once it has ended */
    struct e2b_stream *stream;

    /* Without a stream. */
    char id[CODEC_UUID_SIZE]; /* "" unless its client can ask for it */
    struct api_call *creating;
    json_t *events;
    struct err why_ended;
};

LIST_HEAD(watchers, watcher);

static void watcher_free(struct watcher *watcher)
{
    LIST_REMOVE(watcher, link);
    json_decref(watcher->events);
    free(watcher);
}

static void clear(void *watchers)
{
    for (struct watcher *each = LIST_FIRST((struct watchers *)watchers), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        watcher_free(each);
    }
}

static const struct e2b_part part = {sizeof(struct watchers), clear};

static void on_started(void *context)
{
    struct watcher *watcher = context;
    if (watcher->stream) {
        e2b_stream_let_last(watcher->stream);
        e2b_stream_send(watcher->stream, json_pack("{s{}}", "start"));
        e2b_stream_keep_alive(watcher->stream, json_pack("{s{}}", "keepalive"));
        return;
    }
    if (api_connection(watcher->creating))
        codec_uuid(watcher->id);
    else
        watch_stop(watcher->watch);
    json_auto_t *answer = json_pack("{ss}", "watcherId", watcher->id);
    api_reply(mem_take(&watcher->creating), 200, answer);
}

static void on_changed(void *context, enum watch_change change, const char *name)
{
    static const char *const types[] = {
        [WATCH_CREATE] = "EVENT_TYPE_CREATE", [WATCH_WRITE] = "EVENT_TYPE_WRITE",
        [WATCH_REMOVE] = "EVENT_TYPE_REMOVE", [WATCH_RENAME] = "EVENT_TYPE_RENAME",
        [WATCH_CHMOD] = "EVENT_TYPE_CHMOD",
    };
    const struct watcher *watcher = context;
    json_t *event =
        json_pack("{so ss}", "name", codec_json_path(bytes_of(name)), "type", types[change]);
    if (watcher->stream)
        e2b_stream_send(watcher->stream, json_pack("{so}", "filesystem", event));
    else
        json_array_append_new(watcher->events, event);
    if (watcher->stream ? e2b_stream_is_behind(watcher->stream)
                        : json_array_size(watcher->events) >= KEPT_EVENTS_MAX)
        watch_pause(watcher->watch, true);
}

static void on_ended(void *context, const struct err *why)
{
    struct watcher *watcher = context;
    struct e2b_sandbox *sandbox = watcher->sandbox;
    watcher->watch = NULL;
    if (why)
        watcher->why_ended = *why;
    if (watcher->creating)
        e2b_fail(watcher->creating, &watcher->why_ended);
    if (watcher->stream)
        e2b_stream_end(watcher->stream, why ? e2b_explain(sandbox, &watcher->why_ended) : 0,
                       watcher->why_ended.text);
    if (!*watcher->id)
        watcher_free(watcher);
    e2b_release(sandbox);
}

static int start(struct watcher *watcher, struct session *session, const json_t *request,
                 struct err *err)
{
    size_t count = 0;
    const struct watcher *other;
    LIST_FOREACH(other, (struct watchers *)e2b_part(watcher->sandbox, &part), link)
    count++;
    if (count >= WATCHERS_MAX)
        return err_refuse(err, ERR_BUSY, "a sandbox may have %d watches; stop one", WATCHERS_MAX);
    const char *given = "";
    bool recursive = false;
    if (e2b_read_text(request, "path", &given, err) < 0 ||
        e2b_read_switch(request, "recursive", &recursive, err) < 0)
        return -EINVAL;
    AUTO_FREE char *path = e2b_file_path(session, given, err);
    struct watch_hooks hooks = {on_started, on_changed, on_ended, watcher};
    return path ? watch_start(session, path, recursive, hooks, &watcher->watch, err) : -EINVAL;
}

/* NULL after refusing the call. */
static struct watcher *begin(struct api_call *call)
{
    struct session *session = e2b_session_for(call);
    if (!session)
        return NULL;
    AUTO_FREE struct watcher *watcher = mem_alloc(sizeof *watcher);
    watcher->sandbox = e2b_sandbox_for(call);
    struct err err;
    if (start(watcher, session, api_body(call)->json, &err) < 0) {
        e2b_fail(call, &err);
        return NULL;
    }
    struct watchers *watchers = e2b_part(e2b_hold(watcher->sandbox), &part);
    LIST_INSERT_HEAD(watchers, watcher, link);
    return mem_take(&watcher);
}

static void on_drained(void *watcher)
{
    watch_pause(((struct watcher *)watcher)->watch, false);
}

static void on_gone(void *watcher)
{
    watch_stop(((struct watcher *)watcher)->watch);
}

void e2b_route_watch_dir(struct api_call *call)
{
    struct watcher *watcher = begin(call);
    if (watcher)
        watcher->stream = e2b_stream_new(call, E2B_ENVELOPES,
                                         (struct e2b_stream_hooks){on_drained, on_gone, watcher});
}

void e2b_route_create_watcher(struct api_call *call)
{
    struct watcher *watcher = begin(call);
    if (!watcher)
        return;
    watcher->creating = call;
    watcher->events = json_array();
}

/* NULL after refusing the call. */
static struct watcher *find(struct api_call *call)
{
    if (!e2b_session_for(call))
        return NULL;
    struct watcher *watcher;
    LIST_FOREACH(watcher, (struct watchers *)e2b_part(e2b_sandbox_for(call), &part), link)
    if (*watcher->id && member_is(api_body(call)->json, "watcherId", watcher->id))
        return watcher;
    api_refuse(call, 404, "the sandbox has no such watch");
    return NULL;
}

void e2b_route_watcher_events(struct api_call *call)
{
    struct watcher *watcher = find(call);
    if (!watcher)
        return;
    if (!watcher->watch && !json_array_size(watcher->events)) {
        api_fail(call, &watcher->why_ended);
        return;
    }
    json_auto_t *answer = json_pack("{so}", "events", watcher->events);
    watcher->events = json_array();
    if (watcher->watch)
        watch_pause(watcher->watch, false);
    api_reply(call, 200, answer);
}

void e2b_route_remove_watcher(struct api_call *call)
{
    struct watcher *watcher = find(call);
    if (!watcher)
        return;
    *watcher->id = '\0';
    if (watcher->watch)
        watch_stop(watcher->watch);
    else
        watcher_free(watcher);
    json_auto_t *empty = json_object();
    api_reply(call, 200, empty);
}
