/* Keeps runs from writing what the host later executes or trusts: the interpreter, our own files,
 * the policy, the audit log, and git's hooks and configuration. */
#pragma once

#include "planner/layout.h"
#include "planner/view.h"

/* A layout that is being made. */
struct draft {
    const struct layout_order *order;
    const struct policy *policy;
    struct layout *layout;
    struct view view;
};

/* Adds a GRANT_GUARD for each that lies in a writable folder. -EINVAL if one can't be guarded. */
int guard_trusted(struct draft *draft, struct err *err);
/* -EINVAL if a run could have chosen the order's program, whose folder is about to be granted. */
int guard_program(const struct draft *draft, struct err *err);
