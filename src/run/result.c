#include "run/result.h"

#include "base/clock.h"
#include "base/member.h"
#include "explain/denial_list.h"
#include "explain/denials.h"
#include "run/access.h"

#include <errno.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#define EVIDENCE_BYTES (16 * KIB)
#define LIGHT_BYTES (256 * KIB)

static struct usage usage_since(struct usage now, struct usage before, const struct run_end *end)
{
    now.cpu_us -= now.cpu_us < before.cpu_us ? now.cpu_us : before.cpu_us;
    return (struct usage){now.cpu_us + end->unseen_cpu_us, now.peak_bytes,
                          now.oom_kills - before.oom_kills,
                          now.refused_forks - before.refused_forks};
}

static void keep_own_counts(struct ending_facts *facts)
{
    facts->usage.cpu_us = facts->end->unseen_cpu_us;
    facts->crowded = false;
    if (facts->end->background.may_be_a_limit)
        return;
    facts->usage.oom_kills = 0;
    facts->overrun = OVERRUN_NONE;
}

void result_gather(struct result *result, const struct pool *pool, struct box *box,
                   struct usage before)
{
    struct ending_facts *facts = &result->facts;
    const struct request *request = &facts->program->request;
    const struct run_end *end = facts->end;
    facts->failed =
        facts->stopped || (end->status != 0 && (box || request->kind != REQUEST_VALIDATE));
    result->isolation = pool_isolation(pool, box);
    result->denials = json_array();
    if (!box || !box_state(box)->ready)
        return;

    const struct box_state *state = box_state(box);
    facts->had_box = true;
    facts->usage = usage_since(meter_read(box_meter(box)), before, end);
    if (request->session)
        facts->usage.peak_bytes = end->peak_bytes;
    facts->overrun = state->overrun;
    facts->crowded = state->crowded;
    facts->is_full = facts->failed && box_is_full(box);
    facts->is_lost = facts->failed && ending_may_be_a_kill(end->status) && box_is_lost(box);
    AUTO_STRLIST warnings = {0};
    box_take_warnings(box, &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        transcript_warn(result->transcript, "%s", warnings.items[i]);
    result->folders = box_folders(box);
    result->provision = box_provision(box);
    if (end->background.applies)
        keep_own_counts(facts);
    else if (json_array_size(state->denials))
        result->refusals = json_deep_copy(state->denials);
    if (!end->background.leaves_network)
        result->network = box_collect_network(box, !request->session, result->denials);
}

static bool find_changes(struct result *result, bool brief)
{
    struct staging *staging = result->staging;
    struct change_list *list = &result->changes;
    staging_take_back(staging);
    if (!staging->changes || staging->rc < 0 || result->facts.end->files_undone) {
        *list = change_list_new();
        return true;
    }
    staging_remove_script(staging);
    if (!changes_end(staging->changes, brief, list))
        return false;
    for (size_t i = 0; i < list->warnings.count; i++)
        transcript_warn(result->transcript, "%s", list->warnings.items[i]);
    return true;
}

bool result_try_begin(struct result *result)
{
    return !provision_changeset(result->provision) &&
           transcript_size(result->transcript) + result->facts.program->code.len <= LIGHT_BYTES &&
           staging_is_light(result->staging) && find_changes(result, true);
}

void result_free(struct result *result)
{
    change_list_free(&result->changes);
    json_decref(result->denials);
    json_decref(result->refusals);
    json_decref(result->isolation);
    json_decref(result->network);
    json_decref(result->json);
}

static void list_paths(const struct result *result, struct strlist *readable,
                       struct strlist *writable)
{
    const struct layout *layout = &result->facts.program->setup->layout;
    const struct box_folders *folders = result->folders;
    const char *const own[] = {folders->workspace,     folders->home,    folders->temp,
                               folders->shared_memory, folders->scripts, folders->packages};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (own[i])
            strlist_add(writable, own[i]);
    strlist_add_all(writable, &layout->writable);
    strlist_add_all(readable, &layout->readable);
    strlist_add_all(readable, writable);
    if (plan_traits(&layout->box)->private_root) {
        strlist_add(readable, "/proc");
        strlist_add(readable, "/dev/pts");
    }
}

/* Of our limits, only that on the box's own file system makes a write fail. The program may have
 * deleted its files since, so a disk counts as full if it could not hold what the limit allows. */
static bool host_refused_space(const struct result *result)
{
    const struct ending_facts *facts = &result->facts;
    const struct layout *layout = &facts->program->setup->layout;
    uint64_t allowed = facts->program->request.policy->limits.disk_bytes;
    if (!facts->inferred_limit || strcmp(facts->inferred_limit, "disk") != 0 || facts->is_full)
        return false;
    bool is_short = !plan_traits(&layout->box)->private_root;
    AUTO_STRLIST disks = {0};
    strlist_add_all(&disks, &layout->writable);
    if (layout->host_folders.store)
        strlist_add(&disks, layout->host_folders.store);
    for (size_t i = 0; !is_short && i < disks.count; i++) {
        struct statvfs info;
        is_short = statvfs(disks.items[i], &info) == 0 && info.f_blocks &&
                   (info.f_bavail * info.f_frsize < allowed || (info.f_files && !info.f_favail));
    }
    return is_short;
}

static void weigh_evidence(struct result *result, struct bytes errors)
{
    const struct program *program = result->facts.program;
    const struct buf *account = &result->transcript->failure;
    AUTO_STRLIST writable = {0};
    AUTO_STRLIST readable = {0};
    list_paths(result, &readable, &writable);
    size_t skipped = errors.len > EVIDENCE_BYTES ? errors.len - EVIDENCE_BYTES : 0;
    struct frame failure = {bytes_of("failure"), buf_bytes(account)};
    struct evidence evidence = {
        .policy = program->request.policy,
        .level = program->setup->layout.box.settings.level,
        .workspace = result->folders->workspace,
        .readable = &readable,
        .writable = &writable,
        .guarded = &program->setup->layout.guarded,
        .hidden = &result->folders->hidden,
        .git_folder = program->setup->layout.git_folder,
        .failed = result->facts.failed,
        .errors = {errors.data + skipped, errors.len - skipped},
        .failure = account->len ? &failure : NULL,
        .code = program->request.session ? (struct bytes){0} : program->code,
    };
    if (!denials_own_fault(&evidence))
        json_array_extend(result->denials, result->refusals);
    denials_infer(&evidence, result->denials);
    result->facts.inferred_limit = denials_infer_limit(&evidence);
    result->facts.host_is_full = host_refused_space(result);
    if (result->facts.host_is_full)
        result->facts.inferred_limit = NULL;
}

static void find_denials(struct result *result, struct bytes errors)
{
    struct ending_facts *facts = &result->facts;
    const struct program *program = facts->program;
    if (facts->end->exec_errno == EACCES && !program->request.policy->any_command)
        denials_add(program->request.policy, program->setup->layout.box.settings.level, "command",
                    bytes_of(program_command(program)), result->denials);
    if (!facts->rejected && (facts->failed || errors.len))
        weigh_evidence(result, errors);
    else
        json_array_extend(result->denials, result->refusals);
    facts->hint = member_text(json_array_get(result->denials, 0), "hint");
}

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new_nocheck(object, key, value);
}

static void put_ending(const struct result *result)
{
    json_t *json = result->json, *violations = json_array();
    const json_t *findings = result->transcript->findings;
    for (size_t i = 0; i < json_array_size(findings); i++)
        json_array_append(violations, json_object_get(json_array_get(findings, i), "text"));
    struct run_verdict verdict = ending_judge(&result->facts, result->transcript);
    int status = result->facts.end->status;
    put(json, "status", json_string_nocheck(verdict.status));
    put(json, "exit_code",
        verdict.own_end && WIFEXITED(status) ? json_integer(WEXITSTATUS(status)) : json_null());
    put(json, "signal",
        verdict.own_end && WIFSIGNALED(status) ? json_integer(WTERMSIG(status)) : json_null());
    put(json, "limit", codec_json_string(verdict.limit));
    put(json, "message", codec_json_string(verdict.message.data));
    put(json, "violations", violations);
    buf_free(&verdict.message);
}

static json_t *describe_usage(const struct result *result)
{
    json_t *usage = json_object();
    put(usage, "wall_ms", json_real((double)(clock_us() - result->began_us) / 1000));
    put(usage, "cpu_ms", json_real((double)result->facts.usage.cpu_us / 1000));
    put(usage, "peak_memory_bytes", json_integer((json_int_t)result->facts.usage.peak_bytes));
    return usage;
}

static void put_optional(const struct result *result, const struct bytes streams[2])
{
    const struct request *request = &result->facts.program->request;
    if (request->raw_output) {
        put(result->json, "stdout_base64", codec_json_base64(streams[STREAM_STDOUT]));
        put(result->json, "stderr_base64", codec_json_base64(streams[STREAM_STDERR]));
    }
    if (request->kind == REQUEST_VALIDATE)
        put(result->json, "findings", json_incref(result->transcript->findings));
    if (result->transcript->warnings)
        put(result->json, "warnings", json_incref(result->transcript->warnings));
    if (result->facts.end->extra)
        json_object_update(result->json, result->facts.end->extra);
}

/* A session's set may get more, so each step names it. A single run's vanishes if it is empty. */
static json_t *close_change_set(const struct result *result)
{
    struct changeset *set = provision_changeset(result->provision);
    struct err err;
    int rc = set && !result->facts.program->request.session ? changeset_finish(set, &err) : 1;
    if (rc < 0)
        transcript_warn(result->transcript, "the changes are kept, but can't be listed yet: %s",
                        err.text);
    return codec_json_string(set && rc ? changeset_id(set) : NULL);
}

void result_write(void *context)
{
    struct result *result = context;
    const struct capture *out = &result->transcript->streams[STREAM_STDOUT];
    const struct capture *errors = &result->transcript->streams[STREAM_STDERR];
    AUTO_BUF out_room = {0};
    AUTO_BUF errors_room = {0};
    struct bytes streams[] = {capture_bytes(out, &out_room), capture_bytes(errors, &errors_room)};
    bool on_terminal = access_has_terminal(result->facts.program->request.access);
    if (!result->changes.files)
        find_changes(result, false);
    if (result->facts.had_box)
        find_denials(result, streams[on_terminal ? STREAM_STDOUT : STREAM_STDERR]);

    json_t *json = result->json = json_object();
    put(json, "request_id", json_string_nocheck(result->request_id));
    put_ending(result);
    put(json, "stdout", codec_json_text(streams[STREAM_STDOUT]));
    put(json, "stderr", codec_json_text(streams[STREAM_STDERR]));
    put(json, "truncated", json_boolean(capture_is_cut(out) || capture_is_cut(errors)));
    put(json, "denials", json_incref(result->denials));
    put(json, "outputs", json_incref(result->transcript->outputs));
    put(json, "files", json_incref(result->changes.files));
    put(json, "links", json_incref(result->changes.links));
    put(json, "deleted", json_incref(result->changes.deleted));
    put(json, "change_set", close_change_set(result));
    put(json, "usage", describe_usage(result));
    put(json, "isolation", json_incref(result->isolation));
    put_optional(result, streams);
}
