/* What is known of how a run ended. */
#pragma once

#include "base/frame.h"
#include "policy/policy.h"

/* All of it but the policy and the paths comes from the run, and is hostile. */
struct evidence {
    const struct policy *policy;
    enum level level;
    const char *workspace;          /* as the run sees it */
    const struct strlist *readable; /* what the run may read: folders and files, as it sees them */
    const struct strlist *writable;
    const struct strlist *guarded; /* read-only, though inside something writable */
    const struct strlist *hidden;  /* by filesystem.hide, though their names show */
    const char *git_folder;        /* the workspace's, if it lies elsewhere and is not writable */
    bool failed;                   /* the program did not exit with 0 */
    struct bytes errors;           /* the end of standard error */
    const struct frame *failure;   /* the runner's account of an uncaught exception, or NULL */
    /* The script, which shows whether a path in /tmp or a port could be the run's own. Empty for
     * `exec` and for a session's step, where other code may have made them. One of over 64 KiB
     * is not looked at. */
    struct bytes code;
};
