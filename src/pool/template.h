/* Templates: interpreters that have started and wait to be forked. Each zone has a few, started on
 * first use. */
#pragma once

#include "pool/preload.h"
#include "pool/zone.h"

struct templates;
struct template;

enum template_state { TEMPLATE_STARTING, TEMPLATE_READY, TEMPLATE_FAILED, TEMPLATE_RETIRED };

struct templates_hooks {
    /* One has become ready, or been retired. It must do no more than note that. */
    void (*changed)(void *context);
    void (*warn)(void *context, const char *text);
    void *context;
};

/* What a pool needs of a template. All of it is borrowed. */
struct template_recipe {
    struct zone *zone;
    const char *kind; /* pools of one kind can share it */
    const struct plan *box;
    const struct strlist *env;
    const char *python;
    const struct strlist *modules; /* the policy's own list */
    const char *store;             /* of the change sets that its forks write in, or NULL */
};

struct templates *templates_new(struct event_base *events, struct templates_hooks hooks);
void templates_free(struct templates *templates);
/* Retires the idle, and those of retired zones. Their forks live on. */
void templates_tidy(struct templates *templates, uint64_t idle_ms);
unsigned templates_count_ready(const struct templates *templates);

/* The best ready template for a program that imports `set`, or NULL. Starts the right one for the
 * next time. Neither this nor the next holds what it returns. */
struct template *templates_choose(struct templates *templates, const struct template_recipe *recipe,
                                  preload_set set);
/* The one with exactly that set, if it is ready or starting. */
struct template *templates_find(const struct templates *templates,
                                const struct template_recipe *recipe, preload_set set);

/* Both accept NULL. */
struct template *template_hold(struct template *template);
void template_release(struct template *template);
enum template_state template_state(const struct template *template);
preload_set template_set(const struct template *template);
/* Where orders for forks go. Borrowed, while it is ready. */
int template_fork_fd(const struct template *template);

/* Adds an `exec` frame; see sandbox/launch.h. */
void template_add_exec(struct buf *into, const struct strlist *argv, const struct strlist *env,
                       bool keeps_channel);
