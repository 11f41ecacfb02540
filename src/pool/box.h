/* One sandbox, used once, as the engine sees it: its streams, its channel and its init's reports.
 */
#pragma once

#include "io/capture.h"
#include "io/frame_stream.h"
#include "pool/box_plan.h"
#include "pool/box_state.h"
#include "pool/box_streams.h"
#include "pool/meter.h"
#include "pool/template.h"
#include "sandbox/init_link.h"

struct boxes;
struct box;

/* Borrowed for the call. */
struct box_spec {
    struct boxes *boxes;
    struct zone *zone;
    const struct layout *layout;
    struct policy *policy;
    struct bytes greeting; /* frames for a warm one to prepare by, while it waits */
    const char *tenant;
    bool is_trial; /* it will run no code, and so gets no work directory and hides nothing */
    const struct limits *limits; /* in place of the layout's, or NULL */
};

/* Each may be NULL, and each may free the box. */
struct box_hooks {
    void (*ready)(void *context, struct box *box);
    void (*output)(void *context, enum stream stream, struct bytes data);
    /* Hostile, and borrowed. */
    void (*frame)(void *context, const struct frame *frame);
    /* After a frame that is malformed or too long, no more are read. */
    void (*garbled)(void *context);
    /* Every process is dead, or it could not be built. All its output and frames came first. */
    void (*ended)(void *context, struct box *box);
};

struct boxes *boxes_new(struct event_base *events, struct workers *workers);
/* Each box must have been freed. Their keepers do what killing is left. */
void boxes_free(struct boxes *boxes);

/* Orders a cold box, or with a ready template a warm one. Runs get theirs from pool_take(). */
int box_order(const struct box_spec *spec, const struct template *template, struct box **out,
              struct err *err);
/* No hook is called for what has already happened: look at its state. `hooks` may be NULL. */
void box_attach(struct box *box, const struct box_hooks *hooks, void *context);
/* Kills every process; `ended` follows. */
void box_stop(struct box *box);
/* Kills whatever is left of it, in the background. Accepts NULL. */
void box_free(struct box *unwanted);

/* Each lasts as long as the box. */
const struct box_state *box_state(const struct box *box);
const struct plan *box_plan(const struct box *box);
const struct box_folders *box_folders(const struct box *box);
/* NULL until it is ready, and unless its layout's host folders need work. */
const struct provision *box_provision(const struct box *box);
struct frame_stream *box_channel(const struct box *box);
struct box_streams *box_streams(const struct box *box);
/* For sandbox/errand.h. */
struct init_link *box_init_link(const struct box *box);
/* Did it, or will it, end because a helper process of ours was killed? */
bool box_is_lost(const struct box *box);

/* The rest need it ready. */

struct meter *box_meter(const struct box *box);
/* Borrowed. The second is its in-memory file system, or -1. */
int box_workspace_fd(const struct box *box);
int box_scratch_fd(const struct box *box);
/* Is that out of room? */
bool box_is_full(const struct box *box);

/* Connects it to the proxy, if its policy allows any host. */
void box_open_network(struct box *box, const struct layout *layout,
                      const struct strlist *inherited);
/* As egress_renew_secrets(). */
void box_renew_secrets(struct box *box);
/* What a copy of its run must be given, once its box is ready: see box_names.h. */
const struct strlist *box_names(const struct box *box);
void box_give_names(struct box *box, const struct strlist *names);
/* As egress_collect(); NULL if it has no network. With `last`, the network is cut first. */
json_t *box_collect_network(struct box *box, bool last, json_t *denials);
/* Starts the watchdog. `began` is from workspace_now(), taken before anything was written. */
void box_watch(struct box *box, struct timespec began);
/* Tells a watchdog that has started of space that we have taken in the box's folders. */
void box_charge(struct box *box, uint64_t bytes);
void box_clear_notes(struct box *box);

/* Does its init keep files read-only inside writable folders? That starts with box_watch(). */
bool box_has_guards(const struct box *box);
/* Calls `guarded`, perhaps at once, when every guard stands; or else, and always if the box is
 * being stopped, after the `ended` hook. One call at a time. */
void box_confirm_guards(struct box *box, void (*guarded)(void *context), void *context);
/* Moves out what the init has had to say of guarded names. */
void box_take_warnings(struct box *box, struct strlist *into);

/* Starts or stops calling the output hook as output comes. */
void box_read_output(struct box *box, bool reading);
/* Calls the hooks now for the output and the refusals that are waiting. */
void box_drain(struct box *full);
/* Kills the first process. True if the kernel says that there is no other. */
bool box_kill_if_alone(struct box *box);
