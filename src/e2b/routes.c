#include "e2b/routes.h"

#include "base/path.h"
#include "base/text.h"
#include "e2b/commands.h"
#include "e2b/contexts.h"
#include "e2b/refusals.h"
#include "e2b/route_create.h"
#include "e2b/route_entries.h"
#include "e2b/route_execute.h"
#include "e2b/route_files.h"
#include "e2b/route_input.h"
#include "e2b/route_listing.h"
#include "e2b/route_metrics.h"
#include "e2b/route_sandboxes.h"
#include "e2b/route_snapshots.h"
#include "e2b/route_watches.h"

#include <fnmatch.h>
#include <string.h>

static void route_health(struct api_call *call)
{
    if (e2b_session_for(call))
        api_reply(call, 204, NULL);
}

/* Clients would take a 404 to mean that their sandbox or file is missing. */
static void route_unknown(struct api_call *call)
{
    api_refuse(call, E2B_STATUS_NOT_OFFERED, "fumehood does not offer %.16s /%.200s",
               api_head(call)->method, api_target(call)->file);
}

#define UNKNOWN(method)                                                                            \
    {                                                                                              \
        method, "/{file}", route_unknown, ROUTE_STREAMED                                           \
    }
#define ALL_OTHERS UNKNOWN("GET"), UNKNOWN("POST"), UNKNOWN("PUT"), UNKNOWN("DELETE")

#define SANDBOX "/sandboxes/{session}"
const struct route e2b_control_routes[] = {
    {"POST", "/sandboxes", e2b_route_create, ROUTE_RUNS},
    {"POST", "/v2/sandboxes", e2b_route_create, ROUTE_RUNS},
    {"GET", "/v2/sandboxes", e2b_route_list},
    {"GET", SANDBOX, e2b_route_describe},
    {"DELETE", SANDBOX, e2b_route_kill},
    {"POST", SANDBOX "/connect", e2b_route_connect},
    {"POST", "/v2" SANDBOX "/connect", e2b_route_connect},
    {"POST", SANDBOX "/timeout", e2b_route_set_timeout},
    {"GET", SANDBOX "/metrics", e2b_route_metrics},
    {"POST", SANDBOX "/pause", e2b_route_pause, ROUTE_RUNS},
    {"PUT", SANDBOX "/paused-retention", e2b_route_set_retention},
    {"POST", SANDBOX "/fork", e2b_route_fork, ROUTE_RUNS},
    {"POST", SANDBOX "/snapshots", e2b_route_take_snapshot, ROUTE_RUNS},
    {"GET", "/snapshots", e2b_route_list_snapshots},
    {"DELETE", "/templates/{snapshot}", e2b_route_delete_snapshot},
    ALL_OTHERS,
    {0},
};

#define PROCESS "/process.Process/"
#define FILESYSTEM "/filesystem.Filesystem/"
const struct route e2b_daemon_routes[] = {
    {"POST", PROCESS "Start", e2b_route_start, E2B_ENVELOPED},
    {"POST", PROCESS "Connect", e2b_route_follow, E2B_ENVELOPED},
    {"POST", PROCESS "List", e2b_route_list_commands},
    {"POST", PROCESS "SendSignal", e2b_route_signal},
    {"POST", PROCESS "Update", e2b_route_resize},
    {"POST", PROCESS "SendInput", e2b_route_send_input},
    {"POST", PROCESS "StreamInput", e2b_route_stream_input, E2B_ENVELOPED | ROUTE_STREAMED},
    {"POST", PROCESS "CloseStdin", e2b_route_close_input},
    {"POST", FILESYSTEM "Stat", e2b_route_stat},
    {"POST", FILESYSTEM "ListDir", e2b_route_list_dir},
    {"POST", FILESYSTEM "MakeDir", e2b_route_make_dir},
    {"POST", FILESYSTEM "Move", e2b_route_move},
    {"POST", FILESYSTEM "Remove", e2b_route_remove},
    {"POST", FILESYSTEM "WatchDir", e2b_route_watch_dir, E2B_ENVELOPED},
    {"POST", FILESYSTEM "CreateWatcher", e2b_route_create_watcher},
    {"POST", FILESYSTEM "GetWatcherEvents", e2b_route_watcher_events},
    {"POST", FILESYSTEM "RemoveWatcher", e2b_route_remove_watcher},
    {"GET", "/files", e2b_route_download, E2B_SIGNED},
    {"POST", "/files", e2b_route_upload, E2B_SIGNED | ROUTE_STREAMED},
    {"GET", "/health", route_health, E2B_PASSIVE},
    ALL_OTHERS,
    {0},
};

const struct route e2b_interpreter_routes[] = {
    {"POST", "/execute", e2b_route_execute, ROUTE_RUNS},
    {"POST", "/contexts", e2b_route_create_context, E2B_TRAFFIC_TOKEN},
    {"GET", "/contexts", e2b_route_list_contexts, E2B_TRAFFIC_TOKEN},
    {"DELETE", "/contexts/{context}", e2b_route_remove_context, E2B_TRAFFIC_TOKEN},
    {"POST", "/contexts/{context}/restart", e2b_route_restart_context, E2B_TRAFFIC_TOKEN},
    ALL_OTHERS,
    {0},
};

bool e2b_is_control_path(const char *path)
{
    static const char *const tops[] = {
        "/v2",      "/v3",      "/sandboxes", "/snapshots",         "/templates",
        "/volumes", "/secrets", "/unstable",  "/default-templates",
    };
    for (size_t i = 0; i < COUNT_OF(tops); i++)
        if (path_within(path, tops[i]))
            return true;
    return false;
}

#define NO_BUILDS "template builds; a template is a policy in the server's configuration"
const char *e2b_not_offered(const struct http_head *head)
{
    static const struct {
        const char *pattern, *what;
    } rows[] = {
        {"* /templates/tags*", NO_BUILDS},
        {"DELETE /templates/*", NULL}, /* a snapshot */
        {"* /*templates*", NO_BUILDS},
        {"* /volumes*", "volumes; a template can grant host folders"},
        {"* /secrets*", "secrets through this API; a template can have them"},
        {"* /sandboxes/*/network", "changes to the network of a sandbox that exists"},
        {"* */sandboxes/*/logs", "a sandbox's logs; the server has an audit log"},
    };
    AUTO_FREE char *line = mem_printf("%s %.200s", head->method, head->path);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (fnmatch(rows[i].pattern, line, 0) == 0)
            return rows[i].what;
    return NULL;
}
