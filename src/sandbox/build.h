/* What the builder's children become. Each reports its own failure, and none returns. */
#pragma once

#include "sandbox/order.h"

/* What a zone's builder has to hand down. */
struct site {
    const struct plan *zone;
    int host_proc_fd;
    bool has_proc; /* the private root has one of its own */
    int use_fd;    /* of the unused namespaces that a box is born in; -1 if it makes its own */
};

/* The init of a box, born into new namespaces. */
_Noreturn void build_in_namespaces(const struct site *site, struct order *order);
/* The init of a cold box at the landlock level. */
_Noreturn void build_under_landlock(const struct site *site, struct order *order);
/* A template, which sees no more than its runs will. */
_Noreturn void build_for_template(const struct site *site, struct order *order);

/* Where a template finds its GRANT_MODULE. */
#define MODULE_FD 61
