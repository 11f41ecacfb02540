#include "server/routes.h"

#include "base/asset.h"
#include "server/problems.h"
#include "server/replica.h"
#include "server/route_archive.h"
#include "server/route_changes.h"
#include "server/route_files.h"
#include "server/route_keeping.h"
#include "server/route_mcp.h"
#include "server/route_ports.h"
#include "server/route_processes.h"
#include "server/route_run.h"
#include "server/route_session.h"

#define METRICS_MAX (256 * MIB)

static void route_health(struct api_call *call)
{
    const char *headers = api_site(call)->private
                              ? "Accept-Post: application/json, " BODY_ATTACHED_TYPE "\r\n"
                              : NULL;
    api_reply_bytes(call, &(struct http_reply){200, "text/plain", headers}, bytes_of("ok\n"));
}

static void route_ready(struct api_call *call)
{
    if (!api_site(call)->leaving)
        api_reply_bytes(call, &(struct http_reply){200, "text/plain"}, bytes_of("ready\n"));
    else
        api_refuse(call, 503, "the server is shutting down");
}

static void route_metrics(struct api_call *call)
{
    const struct site *site = api_site(call);
    if (!service_shows_metrics_to(site->service, api_token(call))) {
        api_refuse(call, 401, "the metrics have a token of their own");
        return;
    }
    AUTO_BUF text = buf_with_max(METRICS_MAX);
    const struct metrics_figure figures[] = {
        {"fumehood_ready", "gauge", !site->leaving, "1 until the server drains."},
        {"fumehood_connections", "gauge", http_count_connections(site->http),
         "Open client connections."},
        {"fumehood_forwarded_total", "counter", replica_count_passes(site->replica),
         "Session requests passed to another replica."},
    };
    service_write_metrics(site->service, &text);
    metrics_write_figures(&text, figures, COUNT_OF(figures));
    problems_write_metrics(site->problems, &text);
    api_reply_bytes(call, &(struct http_reply){200, "text/plain; version=0.0.4; charset=utf-8"},
                    buf_bytes(&text));
}

static void route_openapi(struct api_call *call)
{
    api_reply_bytes(call, &(struct http_reply){200, "application/json"},
                    asset_find("server/assets/openapi.json"));
}

#define SESSION "/v1/sessions/{session}"
#define PROCESS SESSION "/processes/{process}"
#define SHELL SESSION "/shells/{shell}"
const struct route routes[] = {
    {"POST", "/v1/run", route_run, ROUTE_RUNS, BODY_RUN},
    {"POST", "/v1/exec", route_run, ROUTE_RUNS, BODY_EXEC},
    {"POST", "/v1/validate", route_run, ROUTE_RUNS, BODY_VALIDATE},
    {"POST", "/v1/cancel", route_cancel, 0, BODY_CANCEL},
    {"POST", "/v1/sessions", route_session_open, ROUTE_RUNS, BODY_OPEN},
    {"GET", "/v1/sessions", route_sessions_list, 0, BODY_LOOK},
    {"GET", SESSION, route_session_describe, ROUTE_LEAVES_PAUSED, BODY_LOOK},
    {"DELETE", SESSION, route_session_close, ROUTE_LEAVES_PAUSED, BODY_LOOK},
    {"POST", SESSION "/pause", route_session_pause, ROUTE_RUNS | ROUTE_LEAVES_PAUSED,
     BODY_CHECKPOINT},
    {"POST", SESSION "/fork", route_session_fork, ROUTE_RUNS, BODY_FORK},
    {"POST", SESSION "/snapshot", route_session_snapshot, ROUTE_RUNS, BODY_CHECKPOINT},
    {"GET", "/v1/snapshots", route_snapshots_list, 0, BODY_LOOK},
    {"DELETE", "/v1/snapshots/{snapshot}", route_snapshot_delete, 0, BODY_LOOK},
    {"POST", SESSION "/run", route_run, ROUTE_RUNS, BODY_STEP_RUN},
    {"POST", SESSION "/exec", route_run, ROUTE_RUNS, BODY_STEP_EXEC},
    {"POST", SESSION "/cancel", route_cancel, 0, BODY_CANCEL},
    {"POST", SESSION "/processes", route_process_start, ROUTE_RUNS, BODY_START},
    {"GET", SESSION "/processes", route_processes_list},
    {"GET", PROCESS, route_process_describe},
    {"POST", PROCESS "/read", route_process_read, 0, BODY_READ},
    {"POST", PROCESS "/wait", route_process_wait, 0, BODY_WAIT},
    {"POST", PROCESS "/write", route_process_write, 0, BODY_WRITE},
    {"POST", PROCESS "/signal", route_process_signal, 0, BODY_SIGNAL},
    {"POST", PROCESS "/resize", route_process_resize, 0, BODY_RESIZE},
    {"POST", SHELL "/run", route_run, ROUTE_RUNS, BODY_COMMAND},
    {"POST", SHELL "/cancel", route_cancel, 0, BODY_CANCEL},
    {"DELETE", SHELL, route_shell_close},
    {"POST", SESSION "/checkpoint", route_session_checkpoint, ROUTE_RUNS, BODY_CHECKPOINT},
    {"POST", SESSION "/rollback", route_session_rollback, ROUTE_RUNS, BODY_ROLLBACK},
    {"GET", SESSION "/files", route_files_list},
    {"GET", SESSION "/files/{file}", route_file_get},
    {"PUT", SESSION "/files/{file}", route_file_put, ROUTE_STREAMED},
    {"DELETE", SESSION "/files/{file}", route_file_remove},
    {"GET", SESSION "/stat", route_file_stat},
    {"POST", SESSION "/make_dir", route_file_make_dir},
    {"POST", SESSION "/move", route_file_move},
    {"GET", SESSION "/archive", route_archive_get},
    {"PUT", SESSION "/archive", route_archive_put, ROUTE_STREAMED},
    {"GET", "/v1/changes", route_change_sets},
    {"POST", "/v1/changes/{set}/list", route_changes, ROUTE_RUNS, BODY_CHANGES},
    {"POST", "/v1/changes/{set}/diff", route_changes, ROUTE_RUNS, BODY_CHANGES},
    {"POST", "/v1/changes/{set}/apply", route_changes, ROUTE_RUNS, BODY_CHANGES},
    {"POST", "/v1/changes/{set}/discard", route_changes, ROUTE_RUNS, BODY_CHANGES},
    {"POST", "/v1/changes/{set}/revert", route_changes, ROUTE_RUNS, BODY_CHANGES},
    {"GET", SESSION "/ports/{file}", route_session_port},
    {"GET", "/v1/runs/{session}/ports/{file}", route_run_port},
    {"POST", "/mcp", route_mcp, ROUTE_SESSION_IN_BODY, BODY_ANY_JSON},
    {"GET", "/healthz", route_health, ROUTE_OPEN},
    {"GET", "/readyz", route_ready, ROUTE_OPEN},
    {"GET", "/metrics", route_metrics, ROUTE_OPEN},
    {"GET", "/openapi.json", route_openapi, ROUTE_OPEN},
    {0},
};
