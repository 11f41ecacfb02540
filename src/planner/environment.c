#include "planner/environment.h"

#include "base/text.h"
#include "planner/trust.h"
#include "policy/secrets.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define JVM_ROOMY_BYTES (1024 * MIB)

static const char *const early_prefixes[] = {
    "PYTHON", "LD_",     "LC_",      "LANG=",       "LANGUAGE=",  "TZ=",    "MALLOC_",  "GLIBC_",
    "OMP_",   "GOMP_",   "KMP_",     "MKL_",        "OPENBLAS_",  "BLIS_",  "NUMEXPR_", "NPY_",
    "NUMPY_", "PANDAS_", "SCIPY_",   "MPL",         "MATPLOTLIB", "SYMPY_", "SKLEARN_", "JOBLIB_",
    "LOKY_",  "ARROW_",  "LOCPATH=", "GCONV_PATH=", "OPENSSL_",
};

static const char *const loading_prefixes[] = {
    "PYTHON", "LD_",        "GCONV_PATH=", "OPENSSL_", "BASH_",
    "ENV=",   "SHELLOPTS=", "PS4=",        "NODE_",    "PATH=",
};

static const char *const harmless_prefixes[] = {
    "PYTHONHASHSEED=", "PYTHONDONTWRITEBYTECODE=", "PYTHONUNBUFFERED=",
    "PYTHONUTF8=",     "PYTHONFAULTHANDLER=",      "PYTHONDEVMODE=",
};

/* Libraries size their thread pools by the machine, not by the run's share of it. */
static const char *const thread_counts[] = {
    "OMP_NUM_THREADS",    "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",   "NUMEXPR_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT", "POLARS_MAX_THREADS",   "RAYON_NUM_THREADS",
};

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (text_starts(text, prefixes[i]))
            return true;
    return false;
}

bool environment_acts_at_start(const char *assignment)
{
    return starts_with_any(assignment, early_prefixes, COUNT_OF(early_prefixes));
}

bool environment_loads_code(const char *assignment)
{
    return starts_with_any(assignment, loading_prefixes, COUNT_OF(loading_prefixes)) &&
           !starts_with_any(assignment, harmless_prefixes, COUNT_OF(harmless_prefixes));
}

static void add_thread_counts(uint64_t millicpus, struct strlist *env)
{
    if (millicpus == UNLIMITED)
        return;
    uint64_t cpus = (millicpus + 999) / 1000, present = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    char count[24];
    snprintf(count, sizeof count, "%lu", (unsigned long)(cpus < present ? cpus : present));
    for (size_t i = 0; i < COUNT_OF(thread_counts); i++)
        strlist_set(env, thread_counts[i], count);
}

static void add_python(const struct interpreter *interpreter, struct strlist *env)
{
    if (interpreter->is_venv)
        strlist_set(env, "VIRTUAL_ENV", interpreter->prefixes.items[0]);
    /* The run's home is not the user's, whose packages are meant. */
    const char *site = interpreter->user_site;
    const char *below = site ? strstr(site, "/lib/python") : NULL;
    if (below)
        strlist_push(env, mem_printf("PYTHONUSERBASE=%.*s", (int)(below - site), site));
}

void environment_base(const struct layout *layout, const struct policy *policy,
                      const struct interpreter *interpreter, const char *own_dir,
                      struct strlist *env)
{
    strlist_push(env, mem_printf("PATH=%s/" VIEW_BIN ":%s", own_dir, layout->path));
    strlist_add(env, "LANG=C.UTF-8");
    strlist_set(env, "USER", layout->account.name);
    strlist_set(env, "LOGNAME", layout->account.name);
    if (layout->home)
        strlist_set(env, "HOME", layout->home);
    /* So that what was printed before a kill is kept, and no plot waits for a window. */
    strlist_add(env, "PYTHONUNBUFFERED=1");
    strlist_add(env, "MPLBACKEND=Agg");
    /* git gives up where /etc/gitconfig can be seen but not read. */
    if (policy->git_identity)
        strlist_push(env, mem_printf("GIT_CONFIG_SYSTEM=%s/" VIEW_GITCONFIG, own_dir));
    else if (!plan_traits(&layout->view)->private_root)
        strlist_add(env, "GIT_CONFIG_NOSYSTEM=1");
    /* As guest/shim/sanitizers.c, for a program that has defaults of its own. */
    strlist_add(env, "LSAN_OPTIONS=detect_leaks=0");
    strlist_add(env, "ASAN_OPTIONS=verify_asan_link_order=0");
    add_thread_counts(policy->limits.millicpus, env);
    if (layout->trust.len)
        trust_environment(own_dir, env);
    if (interpreter)
        add_python(interpreter, env);
}

void environment_tell_memory(const struct limits *limits, struct strlist *env)
{
    uint64_t bytes = limits->memory_bytes;
    uint64_t present = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    if (bytes >= present)
        return;
    unsigned long mib = bytes / MIB;
    /* DuckDB takes this for the machine's memory, and uses four fifths; Python needs some too. */
    strlist_push(env, mem_printf("SLURM_MEM_PER_NODE=%lu", mib * 3 / 4));
    strlist_push(env, mem_printf("GOMEMLIMIT=%luMiB", mib * 3 / 4));
    strlist_push(env, mem_printf("NODE_OPTIONS=--max-old-space-size=%lu", mib * 3 / 4));
    /* Every JVM announces this one on standard error, so it is kept for where room is short. */
    if (bytes < JVM_ROOMY_BYTES)
        strlist_push(env,
                     mem_printf("JAVA_TOOL_OPTIONS=-XX:MaxRAM=%lum -XX:MaxRAMPercentage=50", mib));
}

void environment_pass(const struct policy *policy, const struct strlist *inherited,
                      struct strlist *env)
{
    for (size_t i = 0; i < policy->env_pass.count; i++) {
        const char *name = policy->env_pass.items[i];
        const char *value = inherited ? strlist_get(inherited, name) : getenv(name);
        if (value && !strlist_get(&policy->env, name) && !secrets_use_variable(policy, name))
            strlist_set(env, name, value);
    }
}

void environment_add_early(struct strlist *env, const struct strlist *more)
{
    for (size_t i = 0; i < more->count; i++)
        if (environment_acts_at_start(more->items[i]))
            strlist_put(env, more->items[i]);
}

void environment_add(struct strlist *env, const struct strlist *more)
{
    for (size_t i = 0; i < more->count; i++)
        strlist_put(env, more->items[i]);
}
