#include "cli/remedy.h"

#include "base/member.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/fair_grants.h"
#include "egress/egress.h"
#include "egress/target.h"
#include "explain/denial_list.h"
#include "planner/git_files.h"
#include "planner/host_writes.h"
#include "planner/installations.h"
#include "planner/path_trace.h"
#include "planner/run_path.h"
#include "planner/toolchains.h"
#include "policy/public_indexes.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define NAME_CHARACTERS ALPHANUMERIC "_.+-"
/* A line that was cut short could end in a wider path. */
#define FLAGS_LEN_MAX (2 * KIB)
#define ERRORS_SEARCHED_MAX (4 * KIB)

/* What stands before and after a program's name where a shell, env, make, Python, Node or Go says
 * that there is none. */
static const char *const not_found[][2] = {
    {": ", ": command not found"},
    {": ", ": not found"},
    {"make: ", ": No such file or directory"},
    {"]: ", ": No such file or directory"},
    {"env: '", "': No such file or directory"},
    {"env: \u2018", "\u2019: No such file or directory"},
    {"No such file or directory: '", "'"},
    {"spawn ", " ENOENT"},
    {"spawnSync ", " ENOENT"},
    {"exec: \"", "\": executable file not found"},
};

struct remedy {
    const struct remedy_case *failed;
    const struct policy *policy;
    struct strlist changeable;
    struct strlist flags;
};

/* NULL for text that a terminal would not show as it is. */
static char *quoted(const char *word)
{
    AUTO_BUF shown = buf_with_max(4 * strlen(word) + 1);
    text_add_escaped(&shown, word, strlen(word));
    if (strcmp(buf_text(&shown), word) != 0 || strchr(word, '\''))
        return NULL;
    return mem_printf(word[strspn(word, NAME_CHARACTERS "/:=@")] ? "'%s'" : "%s", word);
}

static void add_flag(struct remedy *remedy, const char *flag, const char *value)
{
    AUTO_FREE char *word = quoted(value);
    AUTO_FREE char *whole = word ? mem_printf("%s %s", flag, word) : NULL;
    AUTO_FREE char *so_far = strlist_join(&remedy->flags, " ");
    if (whole && strlen(so_far) + strlen(whole) < FLAGS_LEN_MAX)
        strlist_add_unique(&remedy->flags, whole);
}

/* A list's own `flag` replaces what a file has put in it, so that is used only where none has. */
static void add_item(struct remedy *remedy, const char *flag, const char *key, const char *item)
{
    const struct options *options = remedy->failed->options;
    AUTO_FREE char *setting = mem_printf("%s+=%s", key, item), *adding = mem_printf("%s+", key);
    bool adds = strlist_get(&options->settings, key) ||
                (!options->policy_file && !strlist_get(&options->settings, adding));
    add_flag(remedy, flag && adds ? flag : "--set", flag && adds ? item : setting);
}

static void add_read(struct remedy *remedy, const char *path)
{
    if (!path_holder(&remedy->policy->read, path))
        add_item(remedy, "--read", "filesystem.read", path);
}

/* The environment or the libraries that a program in PREFIX/bin needs. */
static void add_installation(struct remedy *remedy, const char *real)
{
    AUTO_FREE char *bin = path_parent(real), *prefix = path_parent(bin);
    AUTO_FREE char *mark = path_absolute(prefix, "pyvenv.cfg"), *lib = path_absolute(prefix, "lib");
    AUTO_FREE char *real_lib = realpath(lib, NULL);
    if (!text_ends(bin, "/bin") || path_within(prefix, "/usr") || installation_is_shared(prefix) ||
        !fair_is_narrow(prefix) || !real_lib || !fair_to_load(real_lib))
        return;
    add_read(remedy, lib);
    if (access(mark, F_OK) == 0 && fair_to_load(bin)) {
        add_read(remedy, bin);
        add_read(remedy, mark);
    }
}

/* `wanted` is a name, or the path at which our PATH has that. Returns whether it has. */
static bool add_program(struct remedy *remedy, const char *wanted)
{
    const struct policy *policy = remedy->policy;
    AUTO_FREE char *found = path_search(path_name(wanted), getenv("PATH"));
    AUTO_FREE char *real = found ? realpath(found, NULL) : NULL;
    if (!real || (strchr(wanted, '/') && strcmp(wanted, found) != 0))
        return false;
    AUTO_FREE char *folder = path_parent(found);
    const char *toolchain = toolchains_of_program(path_name(wanted));
    if ((run_path_is_system(folder) && path_within(real, "/usr")) ||
        host_writes_decides(&remedy->changeable, found))
        return true;
    if (toolchain && !policy->toolchains_auto && !strlist_has(&policy->toolchains, toolchain)) {
        add_item(remedy, NULL, "toolchains", toolchain);
    } else if (!text_ends(folder, "/shims") && fair_to_execute(real)) {
        /* A version manager's shim is nothing without the manager. */
        add_read(remedy, found);
        add_installation(remedy, real);
    }
    return true;
}

static const char *tail_of(const char *text)
{
    size_t len = strlen(text);
    return text + (len > ERRORS_SEARCHED_MAX ? len - ERRORS_SEARCHED_MAX : 0);
}

static void add_missing_programs(struct remedy *remedy)
{
    const char *errors = tail_of(remedy->failed->errors);
    for (size_t i = 0; i < COUNT_OF(not_found); i++) {
        for (const char *at = errors; (at = strstr(at, not_found[i][0]));) {
            at += strlen(not_found[i][0]);
            AUTO_FREE char *name = mem_copy(at, strspn(at, NAME_CHARACTERS));
            if (*name && text_starts(at + strlen(name), not_found[i][1]))
                add_program(remedy, name);
        }
    }
}

/* To us, a name such as /dev/stderr or /proc/self/cwd leads elsewhere than it did for the run. */
static bool means_the_same(const struct remedy *remedy, const char *target)
{
    static char *own[] = {"/dev", "/proc"};
    return target[0] == '/' && !host_writes_decides(&remedy->changeable, target) &&
           !host_writes_decides(&(struct strlist){own, COUNT_OF(own)}, target);
}

static void allow_read(struct remedy *remedy, const char *target)
{
    if (target[0] != '/' || add_program(remedy, target) || !means_the_same(remedy, target))
        return;
    AUTO_FREE char *real = realpath(target, NULL);
    /* By the name that was used, so that the run gets the links on the way too. */
    if (real && fair_to_read(real))
        add_read(remedy, target);
}

/* A run can write the `.git` file, so only a repository that names it in turn counts. */
static bool is_own_repository(const char *work_dir, const char *path)
{
    AUTO_FREE char *top = work_dir ? realpath(work_dir, NULL) : NULL;
    AUTO_FREE char *pointer = top ? path_absolute(top, ".git") : NULL;
    AUTO_FREE char *folder = pointer ? git_files_follow(pointer) : NULL;
    AUTO_FREE char *back = folder ? git_files_pointer_to(folder) : NULL;
    AUTO_FREE char *common = back ? git_files_common(folder) : NULL;
    return back && strcmp(back, pointer) == 0 && strcmp(common ? common : folder, path) == 0;
}

/* A new file needs its folder. */
static void allow_write(struct remedy *remedy, const char *target)
{
    if (!means_the_same(remedy, target))
        return;
    AUTO_TRACE way = path_trace_short(target);
    if (way.error && way.error != ENOENT)
        return;
    AUTO_FREE char *real = way.error ? path_parent(way.end) : mem_strdup(way.end);
    if (fair_to_write(real) || is_own_repository(remedy->policy->work_dir, real))
        add_item(remedy, NULL, "filesystem.write", real);
}

static void allow_network(struct remedy *remedy, const char *target)
{
    AUTO_FREE char *entry = fair_host(target);
    struct target parsed;
    if (strcmp(target, DENIALS_PACKAGE_INDEX) == 0)
        strlist_add_unique(&remedy->flags, "--allow-package-index");
    if (!entry || !target_parse(bytes_of(target), &parsed))
        return;
    parsed.port = parsed.port ? parsed.port : 443;
    /* Otherwise something else was wrong with the connection. */
    if (target_match(&parsed, &remedy->policy->network.allow) != MATCH_NONE)
        return;
    const char *tool = parsed.port == 443 ? public_index_tool(parsed.host) : NULL;
    if (tool && !policy_has_index(remedy->policy, tool))
        add_item(remedy, "--package-index", "network.package_indexes", tool);
    else
        add_item(remedy, "--allow-host", "network.allow", entry);
}

static void allow_command(struct remedy *remedy, const char *target)
{
    const struct policy *policy = remedy->policy;
    AUTO_FREE char *found =
        target[0] == '/' ? mem_strdup(target) : path_search(target, getenv("PATH"));
    if (policy->any_command && !policy->exec_workspace)
        add_flag(remedy, "--set", "filesystem.exec_workspace=true");
    if (policy->any_command || !found || access(found, X_OK) < 0 ||
        host_writes_decides(&remedy->changeable, found) ||
        strlist_has(&policy->allowed_commands, target))
        return;
    add_item(remedy, NULL, "allowed_commands", target);
    add_program(remedy, target);
}

static const struct {
    const char *kind;
    void (*allow)(struct remedy *remedy, const char *target);
} kinds[] = {
    {"read", allow_read},
    {"write", allow_write},
    {"network", allow_network},
    {"command", allow_command},
};

static void add_denials(struct remedy *remedy)
{
    const json_t *denials = json_object_get(remedy->failed->result, "denials"), *denial;
    for (size_t i = 0; (denial = json_array_get(denials, i)); i++)
        for (size_t j = 0; j < COUNT_OF(kinds); j++)
            if (member_is(denial, "kind", kinds[j].kind))
                kinds[j].allow(remedy, member_text_or(denial, "target", ""));
}

static void add_rejected_commands(struct remedy *remedy)
{
    const json_t *findings = json_object_get(remedy->failed->result, "violations");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const char *text = json_string_value(json_array_get(findings, i));
        char name[256];
        if (text && text_ends(text, " is not in allowed_commands") &&
            sscanf(text, "command %255s", name) == 1)
            allow_command(remedy, name);
    }
}

/* Maven complains on standard output, where no denial is looked for: "Could not transfer artifact
 * NAME from/to ID (URL)". Where there is a proxy, that has recorded what it refused. */
static void add_maven_repository(struct remedy *remedy)
{
    const char *output = tail_of(member_text_or(remedy->failed->result, "stdout", ""));
    const char *at = strstr(output, "Could not transfer ");
    char authority[256];
    if (at && !egress_wanted(remedy->policy) &&
        sscanf(at, "Could not transfer %*s %*s from/to %*s (%*[htps]://%255[^/)]", authority) == 1)
        allow_network(remedy, authority);
}

char *remedy_find(const struct remedy_case *failed)
{
    struct remedy remedy = {failed, failed->policy};
    host_writes_gather(failed->policy, &remedy.changeable);
    add_denials(&remedy);
    add_rejected_commands(&remedy);
    add_missing_programs(&remedy);
    add_maven_repository(&remedy);
    if (failed->program && !add_program(&remedy, failed->program))
        allow_read(&remedy, failed->program);
    char *flags = remedy.flags.count ? strlist_join(&remedy.flags, " ") : NULL;
    strlist_free(&remedy.changeable);
    strlist_free(&remedy.flags);
    return flags;
}
