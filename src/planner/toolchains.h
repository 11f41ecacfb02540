/* Gives runs the caller's own compilers and runtimes, without the credentials beside them. */
#pragma once

#include "planner/view.h"

struct toolchains_order {
    const struct policy *policy;
    const struct strlist *changeable; /* from host_writes_gather() */
    /* These are added to. */
    struct view *view;
    struct strlist *folders; /* for PATH */
    struct strlist *variables;
    struct strlist *warnings;
};

/* Refuses the policy if it names one that can't be given. Under `auto`, that is a warning. */
int toolchains_add(const struct toolchains_order *order, struct err *err);
/* The toolchain that has a program of this name, or NULL. */
const char *toolchains_of_program(const char *name);
