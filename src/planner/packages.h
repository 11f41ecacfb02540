/* Makes `pip install` work in a sandbox, into a folder of the work directory's or the session's. */
#pragma once

#include "policy/policy.h"

/* Must be readable in the sandbox as sitecustomize.py, the only module in a folder that no run can
 * write. */
#define PACKAGES_HOOK_ASSET "planner/assets/sitecustomize.py"
/* Goes beside it as "uv", and first on PATH where there is a uv for it to call. */
#define PACKAGES_UV_ASSET "planner/assets/uv.sh"

/* As the run sees them. */
struct packages_paths {
    const char *dir;      /* writable and executable */
    const char *site_dir; /* DIR/lib/pythonX.Y/site-packages, which need not exist yet */
    const char *hook_dir; /* holds PACKAGES_HOOK_ASSET */
    const char *prefix;   /* the interpreter's sys.prefix */
    const char *python;   /* and its sys.executable */
};

/* Call it last, on a list that has the run's PATH and the policy's variables: it extends PATH and
 * PYTHONPATH, and leaves pip's settings alone where they are set. An interpreter that starts with
 * these runs what earlier runs installed, so the Python runner gets them only after its verdict. */
void packages_environment(const struct policy *policy, const struct packages_paths *paths,
                          struct strlist *env);
