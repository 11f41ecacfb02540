/* It is recorded, gets its files, is given the shells' state, the image and the session's files,
 * and is committed. The functions stand in the reverse of that order. */
#include "session/keeping/saving.h"

#include "base/clock.h"
#include "base/fd.h"
#include "changeset/handover.h"
#include "run/review.h"
#include "session/call.h"
#include "session/image.h"
#include "session/keeping/inventory.h"
#include "snapshot/draft.h"
#include "snapshot/packing.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* For an image to come through its socket. */
#define IMAGE_MS (5 * 60 * 1000)

struct saving {
    struct saving_order order;
    const struct session_parts *parts;
    struct session_call *call;
    struct snapshot *snapshot;
    struct snapshot_description *about; /* of that */
    struct roots roots;
    char *home;
    struct draft *draft; /* NULL for a fork */
    int rc;
    struct err err;

    int socket;
    struct workers *reader; /* its own, since the sandbox decides how long that has to wait */
    unsigned image_waits;   /* for its answer, and for its socket to end */
    int image_rc;
    struct snapshot_part image;
    bool holds_threads;
    bool will_move_on;
    struct exit_watch watch;
};

static void on_worker(struct saving *saving, void (*work)(void *), void (*then)(void *))
{
    workers_add(saving->order.workers, (struct chore){work, then, saving});
}

static void on_answered(void *context, json_t *none, const struct err *err)
{
    (void)none;
    struct saving *saving = context;
    saving->order.done(saving->order.context, err ? NULL : saving->snapshot, err);
    if (saving->watch.exited)
        supervisor_unwatch(&saving->watch);
    workers_free(saving->reader);
    snapshot_release(saving->snapshot);
    roots_close(&saving->roots);
    free(saving->home);
    free(saving);
}

static void on_exit_notice(void *context, const struct exit_notice *notice)
{
    const struct saving *saving = context;
    if (!notice->pid)
        session_call_answer(saving->call, NULL);
}

/* A pause is answered once no process is left. */
static void answer(void *context)
{
    struct saving *saving = context;
    const struct session_parts *parts = saving->parts;
    enum saving_purpose purpose = saving->order.purpose;
    if (saving->rc < 0) {
        session_call_fail(saving->call, &saving->err);
        return;
    }
    if (purpose == SAVING_FORK && !saving->will_move_on)
        session_keep_snapshot(saving->order.session, saving->snapshot);
    if (purpose == SAVING_PAUSE)
        session_end(saving->order.session, SESSION_PAUSED);
    if (purpose != SAVING_PAUSE || supervisor_is_gone(parts->supervisor)) {
        session_call_answer(saving->call, NULL);
        return;
    }
    saving->watch = (struct exit_watch){on_exit_notice, saving};
    supervisor_watch(parts->supervisor, &saving->watch);
}

static void commit(void *context)
{
    struct saving *saving = context;
    if (saving->rc == 0 && saving->order.purpose == SAVING_PAUSE && saving->roots.changeset)
        saving->rc = handover_promise(saving->roots.changeset, saving->about->id, &saving->err);
    if (saving->rc == 0)
        saving->rc = draft_commit(saving->draft, saving->snapshot, &saving->err);
    draft_free(mem_take(&saving->draft));
}

static void conclude(void *context)
{
    struct saving *saving = context;
    const struct err *refusal = gate_refusal(saving->parts->gate);
    if (saving->holds_threads)
        image_release(saving->parts);
    if (refusal)
        saving->rc = err_refuse(&saving->err, refusal->kind, "%s", refusal->text);
    if (saving->draft)
        on_worker(saving, commit, answer);
    else
        answer(saving);
}

static uint64_t room_of(const struct saving *saving)
{
    return saving->draft ? draft_room(saving->draft)
                         : saving->parts->setup->policy->snapshots.max_size_bytes;
}

static int explain_writing(struct saving *saving, int code)
{
    if (code == -EFBIG)
        return draft_refuse_size(saving->parts->setup->policy->snapshots.max_size_bytes,
                                 &saving->err);
    return err_set(&saving->err, code, "can't write the session's state to %s: %s", saving->home,
                   strerror(-code));
}

static void write_files(void *context)
{
    struct saving *saving = context;
    struct snapshot *snapshot = saving->snapshot;
    if (!saving->about->image.sum[0] && ftruncate(snapshot->image_fd, 0) < 0) {
        saving->rc = explain_writing(saving, -errno);
        return;
    }
    AUTO_PART_WRITER writer =
        part_writer_new(snapshot->files_fd, room_of(saving) - saving->about->image.size);
    saving->rc = packing_write(&saving->roots, writer, &snapshot->stamp, &saving->err);
    int rc = part_finish(writer, &saving->about->files);
    if (rc < 0)
        saving->rc = explain_writing(saving, rc);
}

static void go_without_image(struct saving *saving, const char *why)
{
    free(saving->about->no_image);
    saving->about->no_image = mem_strdup(why);
}

static void save_files(struct saving *saving)
{
    struct snapshot_description *about = saving->about;
    if (about->no_image)
        strlist_push(&about->warnings, mem_printf("only the files come along, and no variables: %s",
                                                  about->no_image));
    if (saving->rc < 0)
        conclude(saving);
    else
        on_worker(saving, write_files, conclude);
}

static void read_image(void *context)
{
    struct saving *saving = context;
    uint64_t bound = snapshot_image_max(&saving->parts->setup->policy->limits);
    saving->image_rc =
        part_receive(saving->socket, saving->snapshot->image_fd,
                     bound < room_of(saving) ? bound : room_of(saving), IMAGE_MS, &saving->image);
    shutdown(saving->socket, SHUT_RDWR);
}

static void count_down_image(void *context)
{
    struct saving *saving = context;
    if (--saving->image_waits)
        return;
    fd_close(&saving->socket);
    if (saving->image_rc == -EFBIG &&
        snapshot_image_max(&saving->parts->setup->policy->limits) < room_of(saving))
        go_without_image(saving, "the interpreter holds more than limits.memory");
    else if (saving->image_rc == -ETIMEDOUT)
        go_without_image(saving, "the interpreter took too long to write its image");
    else if (saving->image_rc < 0)
        saving->rc = explain_writing(saving, saving->image_rc);
    else if (!saving->about->no_image)
        saving->about->image = saving->image;
    save_files(saving);
}

static void on_imaged(void *context, const struct image_outcome *outcome)
{
    struct saving *saving = context;
    if (outcome->is_shortage)
        saving->rc = err_refuse(&saving->err, ERR_SHORTAGE, "%s", outcome->lost);
    else if (outcome->lost)
        go_without_image(saving, outcome->lost);
    strlist_add_all(&saving->about->warnings, outcome->warnings);
    saving->about->interpreter = mem_strdup(outcome->interpreter);
    saving->will_move_on = outcome->has_threads;
    /* What has been sent is still read, and nothing in the sandbox can keep us waiting for more. */
    shutdown(saving->socket, SHUT_RD);
    count_down_image(saving);
}

/* Not the file itself, which the sandbox could go on writing; and not a pipe, whose two sides can't
 * copy at the same time. */
static void start_image(struct saving *saving)
{
    int ends[2];
    if (!(saving->reader = workers_new(saving->parts->events, 1)) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        saving->rc = err_sys(&saving->err, "can't make a socket for the interpreter's image");
        conclude(saving);
        return;
    }
    fd_refuse_rights(ends[0]);
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){(int)MIB}, sizeof(int));
    saving->socket = ends[0];
    saving->image_waits = 2;
    saving->holds_threads = true;
    image_save(saving->parts, ends[1], (struct image_reply){on_imaged, saving});
    workers_add(saving->reader, (struct chore){read_image, count_down_image, saving});
}

static void save_image(void *context, const struct setback *setback)
{
    struct saving *saving = context;
    struct worker *worker = saving->parts->worker;
    if (setback || worker_has_loss(worker)) {
        go_without_image(saving, setback ? setback->err.text : "the interpreter had ended");
        save_files(saving);
    } else {
        start_image(saving);
    }
}

static void on_inventory(void *context, const struct setback *none)
{
    (void)none;
    struct saving *saving = context;
    if (review_allows_python(saving->parts->setup) && session_has_run_code(saving->order.session))
        worker_ensure(saving->parts->worker, (struct part_reply){save_image, saving});
    else
        save_files(saving);
}

static void on_files_made(void *context)
{
    struct saving *saving = context;
    struct inventory_order inventory = {saving->order.session, &saving->roots,
                                        saving->order.purpose == SAVING_PAUSE, saving->about};
    if (saving->rc < 0)
        conclude(saving);
    else
        inventory_take(&inventory, (struct part_reply){on_inventory, saving});
}

static void make_files(void *context)
{
    struct saving *saving = context;
    const struct session_options *options = saving->parts->options;
    if (saving->order.purpose == SAVING_FORK) {
        saving->home = temp_dirs_choose_for_bulk(saving->parts->setup->layout.exposed);
        saving->rc = snapshot_make_nameless(saving->snapshot, saving->home, &saving->err);
        return;
    }
    struct draft_order order = {
        {{saving->home, options->tenant},
         saving->order.purpose == SAVING_PAUSE ? VAULT_PAUSED : VAULT_SNAPSHOT,
         saving->about->id},
        saving->parts->setup->policy->snapshots.max_size_bytes,
        options->pausing.max,
        options->pausing.lifetime_ms};
    saving->rc = draft_begin(&order, saving->snapshot, &saving->draft, &saving->err);
}

static void begin(void *context, const struct setback *setback)
{
    struct saving *saving = context;
    if (setback)
        session_call_fail(saving->call, &setback->err);
    else
        on_worker(saving, make_files, on_files_made);
}

static void use_snapshot(struct saving *saving, struct snapshot *snapshot)
{
    snapshot_release(saving->snapshot);
    saving->snapshot = snapshot;
    saving->about = &snapshot->description;
}

static void start_afresh(struct saving *saving)
{
    const struct session_parts *parts = saving->parts;
    bool is_pause = saving->order.purpose == SAVING_PAUSE;
    char uuid[CODEC_UUID_SIZE];
    codec_uuid(uuid);
    use_snapshot(saving, snapshot_new(parts->workers));
    saving->about->name = mem_strdup(mem_take(&saving->order.name));
    const char *id = saving->about->id = mem_strdup(is_pause ? parts->id : uuid);
    if (saving->order.purpose == SAVING_FORK)
        begin(saving, NULL);
    else
        session_call_record(saving->call, is_pause ? AUDIT_PAUSE : AUDIT_SNAPSHOT, id, id,
                            (struct part_reply){begin, saving});
}

/* No step has come since the last fork, but a process or a caller may have changed a file. */
static void compare_files(void *context)
{
    struct saving *saving = context;
    struct snapshot_part stamp;
    saving->will_move_on = packing_write(&saving->roots, NULL, &stamp, NULL) < 0 ||
                           strcmp(stamp.sum, saving->snapshot->stamp.sum) != 0;
}

static void on_compared(void *context)
{
    struct saving *saving = context;
    if (!saving->will_move_on) {
        session_call_answer(saving->call, NULL);
        return;
    }
    saving->will_move_on = false;
    session_keep_snapshot(saving->order.session, NULL);
    start_afresh(saving);
}

int saving_start(const struct saving_order *order, struct err *err)
{
    const struct session_parts *parts = session_parts(order->session);
    struct saving *saving = mem_alloc(sizeof *saving);
    *saving = (struct saving){*order, parts};
    struct session_reply reply = {on_answered, saving, order->trace_id};
    int rc = order->purpose == SAVING_FORK ? 0 : layout_check_snapshots(&parts->setup->layout, err);
    if (rc < 0 || (rc = roots_open(parts->setup, parts->box, &saving->roots, err)) < 0 ||
        (rc = session_call_begin(parts, GATE_EXCLUSIVE, reply, &saving->call, err)) < 0) {
        roots_close(&saving->roots);
        free(saving);
        return rc;
    }
    struct snapshot *kept = session_kept_snapshot(order->session);
    if (order->purpose != SAVING_FORK)
        saving->home = policy_snapshots_dir(parts->setup->policy);
    if (order->purpose == SAVING_FORK && kept) {
        use_snapshot(saving, snapshot_hold(kept));
        on_worker(saving, compare_files, on_compared);
    } else {
        start_afresh(saving);
    }
    return 0;
}
