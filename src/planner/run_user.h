/* Whom runs belong to: the account that the policy names, a dedicated one, or the caller. */
#pragma once

#include "planner/host_folders.h"
#include "planner/view.h"

struct run_user_order {
    const struct host *host;
    const struct level_traits *traits;
    const char *named; /* the policy's `user`, or NULL */
    struct view *view; /* it learns which of its paths can be mounted for another user */
    const struct strlist *writable;
    const struct host_folders *host_folders;
    const char *temp;
};

/* Fills in `account`, and the user in `settings`. */
int run_user_choose(const struct run_user_order *order, struct account *account,
                    struct plan_settings *settings, struct err *err);
