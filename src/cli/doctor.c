#include "base/member.h"
#include "base/text.h"
#include "cli/backend.h"
#include "cli/commands.h"
#include "cli/doctor_advice.h"
#include "cli/output.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#define EXIT_CANNOT_RUN 1

static const struct usage usage = {
    .name = "doctor",
    .about = "Shows what holds on this host under the policy: the isolation level, each layer with "
             "its mechanism, and the step that would strengthen it. It also runs an empty program, "
             "which the audit log records.\n"
             "Exit status: 0 if code can run here; 1 if not; 125 for a wrong call or policy.",
    .examples = "fumehood doctor\n"
                "fumehood doctor --profile strict --set require+=memory --json\n",
    .groups = OPTIONS_POLICY | OPTIONS_JSON,
};

static json_t *describe_host(const struct host *host)
{
    struct utsname system = {0};
    uname(&system);
    return json_pack("{so so sI si si}", "kernel", codec_json_string(system.release), "machine",
                     codec_json_string(system.machine), "uid", (json_int_t)host->uid,
                     "landlock_abi", host->landlock_abi, "cgroup_version", host->cgroups.version);
}

static int add_layers(json_t *report, struct backend *backend, const struct host *host,
                      struct err *err)
{
    json_auto_t *isolation = NULL;
    int rc = engine_describe(backend_engine(backend), backend_policy(backend), &isolation, err);
    if (rc < 0)
        return rc;
    json_t *layers = json_object_get(isolation, "layers");
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        AUTO_FREE char *advice = advice_for(layer, isolation, backend_policy(backend), host);
        json_object_set_new(json_object_get(layers, layer_names[layer]), "advice",
                            codec_json_string(advice));
    }
    json_object_set(report, "level", json_object_get(isolation, "level"));
    json_object_set(report, "layers", layers);
    advice_add_notes(isolation, host, json_object_get(report, "notes"));
    return 0;
}

static int try_run(struct backend *backend, json_t *notes, struct err *err)
{
    AUTO_ENDING ending = {0};
    struct request request = {.kind = REQUEST_RUN, .code = bytes_of("")};
    int rc = backend_perform(backend, &request, false, &ending, err);
    if (rc < 0)
        return rc;
    if (ending.signal) {
        backend_close(backend);
        exit(ending_raise(&ending));
    }
    json_array_extend(notes, json_object_get(ending.result, "warnings"));
    if (ending.audit_failed)
        return err_set(err, -EIO, "the audit log did not take a record");
    if (member_is(ending.result, "status", "ok"))
        return 0;
    return err_set(err, -EIO, "an empty Python program did not succeed: %s %s",
                   member_text_or(ending.result, "message", ""),
                   member_text_or(ending.result, "stderr", ""));
}

static json_t *examine(struct backend *backend)
{
    struct err err;
    struct host host;
    host_probe(&host);
    json_t *notes = json_array();
    json_t *report = json_pack("{ss so sn s{} so}", "version", FUMEHOOD_VERSION, "host",
                               describe_host(&host), "level", "layers", "notes", notes);
    bool works =
        add_layers(report, backend, &host, &err) == 0 && try_run(backend, notes, &err) == 0;
    json_object_set_new(report, "problem", codec_json_string(works ? NULL : err.text));
    return report;
}

static void print_line(const char *lead, const char *text)
{
    AUTO_BUF line = buf_with_max(MIB);
    text_add_escaped(&line, text, strlen(text));
    printf("%s%s\n", lead, buf_text(&line));
}

static void print_host(const json_t *report)
{
    const json_t *host = json_object_get(report, "host");
    json_int_t abi = json_integer_value(json_object_get(host, "landlock_abi"));
    json_int_t cgroups = json_integer_value(json_object_get(host, "cgroup_version"));
    printf("fumehood %s on Linux %s (%s), as user %lld\n", FUMEHOOD_VERSION,
           member_text(host, "kernel"), member_text(host, "machine"),
           json_integer_value(json_object_get(host, "uid")));
    if (abi)
        printf("Landlock ABI %lld, ", abi);
    else
        printf("No Landlock, ");
    puts(cgroups == 2 ? "cgroup v2" : cgroups ? "cgroup v1" : "no writable cgroup");
}

static void print_layers(const json_t *report)
{
    printf("\nLevel: %s\n", member_text(report, "level"));
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        const json_t *layer = json_object_get(json_object_get(report, "layers"), layer_names[i]);
        printf("  %-14s%-13s", layer_names[i], member_text(layer, "state"));
        print_line("", member_text(layer, "mechanism"));
    }
}

/* One step often helps several layers, so each is printed once. */
static void print_advice(const json_t *layers)
{
    json_auto_t *steps = json_object();
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        const char *advice = member_text(json_object_get(layers, layer_names[i]), "advice");
        const char *before = advice ? member_text(steps, advice) : NULL;
        if (advice)
            json_object_set_new(steps, advice,
                                before ? json_sprintf("%s, %s", before, layer_names[i])
                                       : json_string(layer_names[i]));
    }
    for (void *at = json_object_iter(steps); at; at = json_object_iter_next(steps, at)) {
        printf("\nTo strengthen %s:\n", json_string_value(json_object_iter_value(at)));
        print_line("  ", json_object_iter_key(at));
    }
}

static int print_report(const json_t *report)
{
    const json_t *notes = json_object_get(report, "notes");
    const char *problem = member_text(report, "problem");
    print_host(report);
    if (member_text(report, "level"))
        print_layers(report);
    print_advice(json_object_get(report, "layers"));
    putchar('\n');
    for (size_t i = 0; i < json_array_size(notes); i++)
        print_line("Note: ", json_string_value(json_array_get(notes, i)));
    print_line(problem ? "Code can't run here: " : "Code runs here.", problem ? problem : "");
    return 0;
}

int command_doctor(int argc, char **argv)
{
    AUTO_OPTIONS options = {.agent_id = "fumehood-doctor"};
    int status = options_parse(&usage, argc, argv, &options, NULL);
    if (status != OPTIONS_PARSED)
        return status;
    struct err err;
    AUTO_BACKEND backend = NULL;
    if (backend_open(&options, &backend, &err) < 0)
        return output_error(&err);
    json_auto_t *report = examine(backend);
    status = options.json ? output_report(report) : print_report(report);
    return status == 0 && member_text(report, "problem") ? EXIT_CANNOT_RUN : status;
}
