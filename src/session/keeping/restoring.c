#include "session/keeping/restoring.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/whole_file.h"
#include "changeset/file_state.h"
#include "run/review.h"
#include "session/call.h"
#include "session/image.h"
#include "snapshot/unpacking.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

struct restoring {
    struct restoring_order order;
    const struct snapshot_description *about;
    char *tenant;
    struct session_reply reply;

    struct session *session;
    const struct session_parts *parts;
    struct session_call *call;
    struct roots roots;
    struct unpacking_outcome outcome;
    int image_fd;
    bool has_lost_state;
    int rc;
    struct err err;
};

static void restoring_free(struct restoring *restoring)
{
    snapshot_release(restoring->order.snapshot);
    roots_close(&restoring->roots);
    fd_close(&restoring->image_fd);
    strlist_free(&restoring->outcome.warnings);
    free(restoring->tenant);
    free(restoring);
}

static void finish(void *context, json_t *none, const struct err *err)
{
    (void)none;
    struct restoring *restoring = context;
    /* The watchdog may have seen the same excess first, and ended a session that nobody had yet. */
    if (restoring->rc < 0 && restoring->err.kind == ERR_TOO_LARGE)
        err = &restoring->err;
    if (!err)
        err = gate_refusal(restoring->parts->gate);
    json_auto_t *answer = err ? NULL : session_describe(restoring->session);
    if (answer) {
        json_t *warnings = codec_json_strings(&restoring->about->warnings);
        json_auto_t *more = codec_json_strings(&restoring->outcome.warnings);
        json_array_extend(warnings, more);
        json_object_set_new(answer, "warnings", warnings);
        json_object_set_new(answer, "state_lost", json_boolean(restoring->has_lost_state));
    } else if (restoring->session) {
        session_end(restoring->session, SESSION_NOT_RESTORED);
    }
    restoring->reply.done(restoring->reply.context, answer, err);
    restoring_free(restoring);
}

/* Nobody is there to be told when a session resumes, so its next step says it all. */
static void conclude(struct restoring *restoring, const char *lost)
{
    const struct snapshot_description *about = restoring->about;
    struct strlist *news = restoring->parts->news;
    if (lost)
        strlist_push(&restoring->outcome.warnings,
                     mem_printf("only the files came back, and no variables: %s", lost));
    if (text_same(restoring->order.action, AUDIT_RESUME) || about->no_image)
        strlist_add_all(news, &about->warnings);
    strlist_add_all(news, &restoring->outcome.warnings);
    if ((restoring->has_lost_state = lost || about->no_image))
        worker_note_loss(restoring->parts->worker);
    session_go_on_from(restoring->session, about);
    session_call_answer(restoring->call, NULL);
}

static void on_image_restored(void *context, const struct image_outcome *outcome)
{
    struct restoring *restoring = context;
    if (outcome->is_shortage) {
        err_refuse(&restoring->err, ERR_SHORTAGE, "%s", outcome->lost);
        session_call_fail(restoring->call, &restoring->err);
        return;
    }
    strlist_add_all(&restoring->outcome.warnings, outcome->warnings);
    conclude(restoring, outcome->lost);
}

static const char *why_no_image(const struct restoring *restoring)
{
    const struct pool_setup *setup = restoring->parts->setup;
    if (!review_allows_python(setup))
        return "the policy allows no Python";
    if (restoring->about->image.size > snapshot_image_max(&setup->policy->limits))
        return "they take more than limits.memory";
    return NULL;
}

static void on_unpacked(void *context)
{
    struct restoring *restoring = context;
    if (restoring->rc < 0) {
        session_call_fail(restoring->call, &restoring->err);
        return;
    }
    box_charge(restoring->parts->box, restoring->outcome.disk_bytes);
    box_give_names(restoring->parts->box, &restoring->about->names);
    if (restoring->image_fd >= 0)
        image_restore(restoring->parts, fd_take(&restoring->image_fd), restoring->order.reseed,
                      (struct image_reply){on_image_restored, restoring});
    else
        conclude(restoring, restoring->about->image.sum[0] ? why_no_image(restoring) : NULL);
}

static int open_for_reading(int fd)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return (fd = open(link, O_RDONLY | O_CLOEXEC)) < 0 ? -errno : fd;
}

/* Whoever owns a file can open it anew for writing, from any descriptor, unless Landlock forbids
 * that. A sandbox that could do so gets a copy. */
static int open_image(const struct restoring *restoring)
{
    const struct plan_settings *settings = &box_plan(restoring->parts->box)->settings;
    int image = restoring->order.snapshot->image_fd;
    if (settings->landlock || settings->switch_user)
        return open_for_reading(image);
    AUTO_FREE char *folder = temp_dirs_choose_for_bulk(restoring->parts->setup->layout.exposed);
    AUTO_FD copy = whole_file_nameless(folder);
    struct stat info;
    int rc = copy < 0 ? copy : fstat(image, &info) < 0 ? -errno : file_copy(image, copy, &info);
    return rc < 0 ? rc : open_for_reading(copy);
}

static void unpack(void *context)
{
    struct restoring *restoring = context;
    struct err *err = &restoring->err;
    restoring->rc =
        unpacking_read(&restoring->roots, restoring->order.snapshot, &restoring->outcome, err);
    if (restoring->rc < 0 || !restoring->about->image.sum[0] || why_no_image(restoring))
        return;
    int fd = restoring->image_fd = open_image(restoring);
    if (fd < 0)
        restoring->rc = err_set(err, fd, "can't open the interpreter's image: %s", strerror(-fd));
}

static void on_recorded(void *context, const struct setback *setback)
{
    struct restoring *restoring = context;
    if (setback)
        session_call_fail(restoring->call, &setback->err);
    else
        workers_add(restoring->order.workers, (struct chore){unpack, on_unpacked, restoring});
}

static int begin(struct restoring *restoring, struct err *err)
{
    const struct session_parts *parts = restoring->parts = session_parts(restoring->session);
    const struct snapshot_description *about = restoring->about;
    bool is_fork = text_same(restoring->order.action, AUDIT_FORK);
    struct session_reply reply = {finish, restoring, restoring->reply.trace_id};
    int rc = is_fork ? 0 : layout_check_snapshots(&parts->setup->layout, err);
    if (rc < 0 || (rc = roots_open(parts->setup, parts->box, &restoring->roots, err)) < 0 ||
        (rc = unpacking_check(&restoring->roots, about, err)) < 0 ||
        (rc = session_call_begin(parts, GATE_EXCLUSIVE, reply, &restoring->call, err)) < 0)
        return rc;
    const char *source = is_fork ? about->session_id : about->id;
    session_call_record(restoring->call, restoring->order.action, source, source,
                        (struct part_reply){on_recorded, restoring});
    return 0;
}

static void on_opened(void *context, json_t *answer, const struct err *failure)
{
    struct restoring *restoring = context;
    const char *id = json_string_value(json_object_get(answer, "session_id"));
    struct err err;
    if (!failure)
        restoring->session = sessions_find(restoring->order.sessions, restoring->tenant, id, &err);
    if (!restoring->session || begin(restoring, &err) < 0)
        finish(restoring, NULL, failure ? failure : &err);
}

int restoring_start(const struct restoring_order *order, const struct session_options *options,
                    struct session_reply reply, struct err *err)
{
    const struct snapshot_description *about = &order->snapshot->description;
    struct session_options whole = *options;
    whole.is_restored = true;
    whole.env = about->env;
    whole.agent_id = options->agent_id ? options->agent_id : about->agent_id;
    if (!options->tags.metadata)
        whole.tags.metadata = about->metadata;
    struct restoring *restoring = mem_alloc(sizeof *restoring);
    *restoring =
        (struct restoring){*order, about, mem_strdup(options->tenant), reply, .image_fd = -1};
    snapshot_hold(order->snapshot);
    int rc =
        sessions_open(order->sessions, &whole, (struct session_reply){on_opened, restoring}, err);
    if (rc < 0)
        restoring_free(restoring);
    return rc;
}
