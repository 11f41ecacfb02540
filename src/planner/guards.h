/* Keeps runs from writing what fumehood later executes or trusts: the interpreter, our own files,
 * the policy and the audit log. */
#pragma once

#include "planner/guard_list.h"
#include "planner/view.h"

struct guards_order {
    const struct policy *policy;
    const struct interpreter *interpreter; /* may be NULL */
    const struct view *view;
    const struct strlist *audit_paths;
    const struct strlist *changeable; /* from host_writes_gather() */
    const char *work_dir;             /* without links; may be NULL */
    struct guard_list *list;
};

/* Guards each that lies in a writable folder, and refuses the policy if one can't be guarded. */
int guards_add(const struct guards_order *order, struct err *err);
/* Refuses another language's program if a run could have chosen it, since its folder is about to
 * be granted. It may be NULL. */
int guards_check_program(const struct guards_order *order, const char *program, struct err *err);
