/* Tells a failure that the sandbox caused from an ordinary bug. */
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
    bool failed;                   /* the program did not exit with 0 */
    struct bytes errors;           /* the end of standard error */
    const struct frame *failure;   /* the runner's account of an uncaught exception, or NULL */
    /* The script, which shows whether a path in /tmp or a port could be the run's own. Empty for
     * `exec` and for a session's step, where other code may have made them. One of over 64 KiB
     * is not looked at. */
    struct bytes code;
};

/* Appends {kind, target, hint} to `denials`, which may hold some already. It never looks at the
 * host's files, so a hint can't reveal whether one exists. */
void denials_infer(const struct evidence *evidence, json_t *denials);
/* Did the run plainly end on an error of its own? A refusal that the broker saw earlier, and that
 * the program got over, is then not to be blamed. */
bool denials_own_fault(const struct evidence *evidence);
/* The limit that an uncaught error points to where the kernel keeps no count ("address_space",
 * "open_files", "file_size", "disk", "processes", "memory"), or NULL. */
const char *denials_infer_limit(const struct evidence *evidence);
