/* One box, as the engine sees it: its streams, its channel, its init's reports, and its counts. */
#pragma once

#include "base/frame.h"
#include "pool/pool.h"
#include "sandbox/walls.h"

#define SANDBOX_FRAME_MAX (9 * MIB)

struct sandbox;

/* Each may be NULL, and each may free the sandbox. */
struct sandbox_hooks {
    void (*ready)(struct sandbox *sandbox, void *context);
    void (*output)(struct sandbox *sandbox, void *context, enum stream stream, struct bytes data);
    /* Hostile, and borrowed. After one that is malformed or too long, the channel is closed. */
    void (*frame)(struct sandbox *sandbox, void *context, const struct frame *frame);
    /* The watchdog has acted; see `overrun`. */
    void (*overrun)(struct sandbox *sandbox, void *context);
    /* Every process is dead, or it could not be built. All its output and frames came first. */
    void (*ended)(struct sandbox *sandbox, void *context);
};

/* Since the sandbox was built. */
struct usage {
    uint64_t cpu_us;
    uint64_t peak_bytes;
    uint64_t oom_kills;
    uint64_t refused_forks;
};

struct sandbox {
    TAILQ_ENTRY(sandbox) link;
    TAILQ_ENTRY(sandbox) shelf_link;
    struct pool *pool; /* held */
    struct plan plan;
    bool warm;

    /* As the run sees them. */
    char *workspace;
    char *home;
    char *temp;
    char *shared_memory;
    char *packages; /* NULL if it has none */

    bool ready;     /* confined and waiting; `fds` are set */
    wall_set walls; /* as its first process confirmed them */
    bool settled;   /* a warm one has finished preparing itself */
    bool ended;
    bool orderly; /* its init saw every process die */
    int status;   /* the first process's wait status, or -1 */
    int failure;  /* a negative errno if it could not be built, */
    struct err why;
    enum overrun overrun; /* the first, until the holder clears it */
    bool crowded;
    json_t *denials; /* what the broker refused, until the holder clears it */
    struct egress *egress;
    int fds[READY_FDS];

    /* The rest is private. */
    const struct sandbox_hooks *hooks;
    void *context;
    unsigned holds;
    bool freed;
    bool stopping;
    uint64_t idle_cpu_us;
    struct usage reported;
    pid_t program;
    struct event *control;
    struct event *gone;
    struct event *channel;
    struct event *outputs[2];
    struct writer *frames_out;
    struct writer *input;
    struct buf frames_in;
};

/* Orders a cold box, or with a template a warm one. Runs get theirs from pool_take(). */
int sandbox_order(struct pool *pool, struct template *template, struct sandbox **out,
                  struct err *err);
/* A result's `isolation`, from the walls that it confirmed. The caller owns it. */
json_t *sandbox_isolation(const struct sandbox *sandbox);
/* Blocks until it is ready or has failed. */
int sandbox_await(struct sandbox *sandbox, struct err *err);
/* No hook is called for what has already happened: look at `ready` and `ended`. */
void sandbox_attach(struct sandbox *sandbox, const struct sandbox_hooks *hooks, void *context);
/* Kills whatever is left of it, in the background. Accepts NULL. */
void sandbox_free(struct sandbox *sandbox);
/* For an engine that is closing, whose keepers do the killing. */
void sandbox_abandon_all(struct engine *engine);

/* The rest need it ready. */

/* Connects it to the proxy, if its policy allows any host. */
int sandbox_open_network(struct sandbox *sandbox, struct err *err);
/* Hands over the channel's descriptor, for the caller to read, write and close. */
int sandbox_take_channel(struct sandbox *sandbox);
/* Queues bytes for the channel. */
void sandbox_send(struct sandbox *sandbox, struct bytes frames);
/* Its standard input: these bytes, or with `relay` our own, and then the end of the file. */
void sandbox_give_input(struct sandbox *sandbox, struct bytes data, bool relay);
/* Starts or stops calling the output hook as output comes. */
void sandbox_read_output(struct sandbox *sandbox, bool reading);
/* Calls the hooks now for the output and the reports that are waiting. */
void sandbox_drain(struct sandbox *sandbox);
/* Starts the watchdog. `began` is from workspace_now(), taken before anything was written. */
void sandbox_watch(struct sandbox *sandbox, struct timespec began);
/* Kills every process; `ended` follows. This one works at any time. */
void sandbox_stop(struct sandbox *sandbox);
/* Kills the first process. True if the kernel says that there is no other. */
bool sandbox_kill_if_alone(struct sandbox *sandbox);
struct usage sandbox_usage(const struct sandbox *sandbox);
/* Is its in-memory file system out of room? */
bool sandbox_is_full(const struct sandbox *sandbox);
