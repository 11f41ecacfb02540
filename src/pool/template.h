/* Templates, as the engine keeps them: a few for each zone, started on first use. */
#pragma once

#include "pool/preload.h"
#include "pool/zone.h"

enum template_state { TEMPLATE_STARTING, TEMPLATE_READY, TEMPLATE_FAILED, TEMPLATE_RETIRED };

struct template
{
    TAILQ_ENTRY(template) link;
    struct zone *zone; /* not held; NULL once it is retired */
    unsigned references;
    enum template_state state;
    uint64_t used_ms;
    char *kind; /* pools of one kind can share it */
    preload_set set;
    char *modules;
    struct plan plan;
    int fork_fd;
    int control_fd;
    int channel_fd;
    struct event *news;
};

/* What a pool needs of a template. */
struct template_recipe {
    char *kind;
    const struct plan *box;
    const struct strlist *env;
    const char *python;
    const struct strlist *modules; /* the policy's own list */
};

/* The best ready template for a program that imports `set`, or NULL; not held. Starts the right one
 * for the next time. */
struct template *template_choose(struct zone *zone, const struct template_recipe *recipe,
                                 preload_set set);
struct template *template_hold(struct template *template);
void template_release(struct template *template);
/* Its forks live on, and it ends after the last. */
void template_retire(struct template *template);
void template_retire_idle(struct zone *zone, uint64_t idle_ms);

/* Adds an `exec` frame; see sandbox/launch.h. */
void template_add_exec(struct buf *into, const struct strlist *argv, const struct strlist *env,
                       bool keeps_channel);
