#include "session/transfer.h"

#include "base/path.h"
#include "io/loop.h"
#include "session/call.h"
#include "session/life.h"
#include "session/pack.h"
#include "session/unpack.h"

#define PIECE_BYTES (512 * KIB)
/* How long an idle worker waits for a piece to fill, since one large write costs less than many. */
#define GATHER_MS 5

struct transfer {
    const struct session_parts *parts;
    struct place *place;
    struct transfer_hooks hooks;
    struct session_call *call;
    struct gate_watch watch;
    struct event *advance;

    struct buf waiting; /* for the worker, or for the caller */
    bool input_ended;
    bool paused;
    bool busy; /* with the start of its record, or on a worker */
    bool over; /* for the caller, whose calls then do nothing */
    bool failed;
    struct err failure;

    /* The worker's, while it is busy. One of the first two is set, until the files are let go. */
    struct unpack *unpack;
    struct pack *pack;
    struct buf in_hand;
    bool is_last;
    int rc;
    struct err err;
};

static void fail(struct transfer *transfer, const struct err *err)
{
    if (!transfer->failed)
        transfer->failure = *err;
    transfer->failed = true;
    loop_wake(transfer->advance);
}

static void work(void *context)
{
    struct transfer *transfer = context;
    int rc = place_act_as_run(transfer->place, true);
    if (rc < 0) {
        err_set(&transfer->err, rc, "can't act as the run's user");
    } else if (transfer->pack) {
        rc = pack_more(transfer->pack, &transfer->in_hand, &transfer->err);
        transfer->is_last = rc == 0;
    } else {
        rc = unpack_feed(transfer->unpack, buf_bytes(&transfer->in_hand), transfer->is_last,
                         &transfer->err);
        buf_truncate(&transfer->in_hand, 0);
    }
    place_act_as_run(transfer->place, false);
    transfer->rc = rc;
}

static void on_worked(void *context)
{
    struct transfer *transfer = context;
    transfer->busy = false;
    if (transfer->unpack)
        box_charge(transfer->parts->box, unpack_take_charge(transfer->unpack));
    if (transfer->rc < 0)
        fail(transfer, &transfer->err);
    loop_wake(transfer->advance);
}

/* On a worker, since removing a large draft takes time. */
static void let_files_go(void *context)
{
    struct transfer *transfer = context;
    place_act_as_run(transfer->place, true);
    if (transfer->pack)
        pack_free(mem_take(&transfer->pack));
    else
        unpack_free(mem_take(&transfer->unpack));
    place_act_as_run(transfer->place, false);
}

static void end_call(void *context)
{
    struct transfer *transfer = context;
    if (transfer->failed)
        session_call_fail(transfer->call, &transfer->failure);
    else
        session_call_answer(transfer->call, NULL);
}

static void on_call_ended(void *context, json_t *answer, const struct err *err)
{
    struct transfer *transfer = context;
    transfer->hooks.reply.done(transfer->hooks.reply.context, answer, err);
    gate_unwatch(&transfer->watch);
    loop_drop(&transfer->advance);
    place_drop(&transfer->place);
    buf_free(&transfer->waiting);
    buf_free(&transfer->in_hand);
    free(transfer);
}

static void start_chore(struct transfer *transfer, struct chore chore)
{
    transfer->busy = true;
    workers_add(transfer->parts->workers, chore);
}

static void swap_buffers(struct transfer *transfer)
{
    struct buf other = transfer->waiting;
    transfer->waiting = transfer->in_hand;
    transfer->in_hand = other;
}

/* Each of these two is called while no worker is busy, and returns whether all is done. */

static bool advance_inward(struct transfer *transfer)
{
    bool is_full = transfer->waiting.len >= PIECE_BYTES;
    if (transfer->is_last || !(transfer->waiting.len || transfer->input_ended))
        return transfer->is_last;
    swap_buffers(transfer);
    transfer->is_last = transfer->input_ended;
    start_chore(transfer, (struct chore){work, on_worked, transfer});
    if (is_full)
        transfer->hooks.ready(transfer->hooks.reply.context);
    return false;
}

static bool advance_outward(struct transfer *transfer)
{
    if (transfer->paused)
        return false;
    bool is_last = transfer->is_last;
    swap_buffers(transfer);
    if (!is_last)
        start_chore(transfer, (struct chore){work, on_worked, transfer});
    if (transfer->waiting.len)
        transfer->hooks.piece(transfer->hooks.reply.context, &transfer->waiting);
    buf_free(&transfer->waiting);
    return is_last;
}

static void on_advance(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct transfer *transfer = context;
    if (transfer->busy || transfer->over)
        return;
    transfer->over =
        transfer->failed || (transfer->pack ? advance_outward : advance_inward)(transfer);
    if (transfer->over)
        start_chore(transfer, (struct chore){let_files_go, end_call, transfer});
}

static void on_record_begun(void *context, const struct setback *setback)
{
    struct transfer *transfer = context;
    transfer->busy = false;
    if (setback)
        fail(transfer, &setback->err);
    loop_wake(transfer->advance);
}

static void on_session_ended(void *context)
{
    struct transfer *transfer = context;
    if (!transfer->over)
        fail(transfer, gate_refusal(transfer->parts->gate));
}

int transfer_start(struct session *session, const char *path, struct transfer_hooks hooks,
                   struct transfer **out, struct err *err)
{
    const struct session_parts *parts = session_parts(session);
    AUTO_PLACE found = NULL;
    AUTO_FREE struct transfer *made = mem_alloc(sizeof *made);
    struct session_call *call;
    int rc = place_find(parts, path, &found, err);
    if (rc >= 0)
        rc = session_call_begin(parts, GATE_SHARED,
                                (struct session_reply){on_call_ended, made, hooks.reply.trace_id},
                                &call, err);
    if (rc < 0)
        return rc;
    struct transfer *transfer = *out = mem_take(&made);
    struct place *place = mem_take(&found);
    struct buf empty = buf_with_max(PIECE_BYTES + (hooks.piece ? 0 : TRANSFER_ADD_MAX));
    *transfer = (struct transfer){parts,
                                  place,
                                  hooks,
                                  call,
                                  {on_session_ended, transfer},
                                  loop_timer(parts->events, on_advance, transfer),
                                  .waiting = empty,
                                  .in_hand = empty,
                                  .busy = true,
                                  .unpack = hooks.piece ? NULL : unpack_new(place),
                                  .pack = hooks.piece ? pack_new(place) : NULL};
    gate_watch(parts->gate, &transfer->watch);
    AUTO_FREE char *touched = path_absolute(place->workspace.path, place->name);
    session_call_record(call, hooks.piece ? AUDIT_DOWNLOAD : AUDIT_UPLOAD, place->name, touched,
                        (struct part_reply){on_record_begun, transfer});
    return 0;
}

void transfer_abort(struct transfer *transfer)
{
    if (!transfer->over)
        fail(transfer, &(struct err){"the caller went away before the end", ERR_INVALID});
}

bool transfer_add(struct transfer *transfer, struct bytes data)
{
    if (transfer->over || transfer->failed)
        return false;
    if (buf_add(&transfer->waiting, data.data, data.len) < 0)
        fail(transfer, &(struct err){"a piece came when there was no room for it", ERR_INTERNAL});
    if (transfer->waiting.len >= PIECE_BYTES)
        loop_wake(transfer->advance);
    else if (!evtimer_pending(transfer->advance, NULL))
        loop_set_timer(transfer->advance, GATHER_MS);
    return transfer->waiting.len < PIECE_BYTES;
}

void transfer_end(struct transfer *transfer)
{
    transfer->input_ended = true;
    loop_wake(transfer->advance);
}

void transfer_pause(struct transfer *transfer, bool paused)
{
    transfer->paused = paused;
    loop_wake(transfer->advance);
}
