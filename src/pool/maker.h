/* Makes a policy's setup: finds its interpreter, opens its log, chooses its level, plans it and
 * gets it a zone. Each of those can take long, so none is done on the loop. */
#pragma once

#include "pool/box.h"
#include "pool/setup.h"

struct maker;

struct maker_options {
    struct event_base *events;
    struct workers *workers;
    const struct host *host;
    struct zones *zones;
    struct boxes *boxes;
    struct open_logs *logs;
    bool warm;
    void (*warn)(void *context, const char *text);
    void *context;
};

/* Borrowed for the call. */
struct maker_order {
    const char *tenant;
    struct policy *policy;
    const struct strlist *passed; /* the caller's variables that act at start-up */
    const char *program;          /* from language_locate(), or NULL */
    bool persistent;              /* for sessions */
};

/* Called once, never from within maker_start(). It takes over `setup`, and `first`, a ready box if
 * one was built on the way. With no setup, `err` says why. */
struct maker_reply {
    void (*made)(void *context, struct pool_setup *setup, struct box *first, const struct err *err);
    void *context;
};

struct maker *maker_new(const struct maker_options *options);
/* Nothing may be in the making. */
void maker_free(struct maker *maker);
void maker_start(struct maker *maker, const struct maker_order *order, struct maker_reply reply);

/* Has a box been built with namespaces? */
bool maker_has_proved_namespaces(const struct maker *maker);
/* Why the host refuses them; NULL unless a trial has shown that. */
const char *maker_namespaces_refusal(const struct maker *maker);
