#include "explain/denial_list.h"

#include "base/codec.h"
#include "base/text.h"
#include "egress/target.h"
#include "policy/hosts.h"
#include "policy/public_indexes.h"
#include "sandbox/broker/names.h"

#include <string.h>

enum { DENIALS_MAX = 16, TARGET_MAX = 300, COMMANDS_SHOWN_MAX = 200 };

static const struct strlist stand_ins = {(char *[]){STAND_IN_RANGE, NULL}, 1};

bool denials_is_loopback(const char *target)
{
    return text_starts(target, "127.") || text_starts(target, "localhost") ||
           text_starts(target, "::1") || text_starts(target, "[::1]") ||
           text_starts(target, "0.0.0.0");
}

static char *read_hint(const struct policy *policy, enum level level, const char *target)
{
    (void)policy, (void)level;
    return mem_printf("%s is outside the files that this run may read, whether or not it exists; "
                      "use a file in the working directory, or ask the operator to add it to "
                      "filesystem.read",
                      target);
}

static char *write_hint(const struct policy *policy, enum level level, const char *target)
{
    (void)policy, (void)level;
    return mem_printf("%s is outside the places that this run may change; write in the working "
                      "directory, or ask the operator to add it to filesystem.write",
                      target);
}

/* On any port. */
static bool is_listed(const struct policy *policy, const char *target)
{
    AUTO_FREE char *name = mem_copy(target, strcspn(target, ":"));
    for (size_t i = 0; i < policy->network.allow.count; i++)
        if (host_covers_name(policy->network.allow.items[i], name))
            return true;
    return false;
}

/* The proxy tells of the connections that it refuses. These never got that far. */
static char *online_hint(const struct policy *policy, const char *target)
{
    struct target parsed;
    bool known = target_parse(bytes_of(target), &parsed);
    if (known && parsed.numeric && ip_listed(&parsed.address, &stand_ins))
        return mem_printf(
            "%s is a stand-in for a name, which takes only TCP, and only once this run "
            "has resolved that name; resolve the name again, and use TCP",
            target);
    if (known && !is_listed(policy, parsed.host) && !parsed.numeric && !parsed.port)
        return mem_printf("the name %s does not resolve, as it is not allowed; use a host that is, "
                          "or ask the operator to add it to network.allow (--allow-host %s, with "
                          ":PORT for a port other than 80 and 443)",
                          target, parsed.host);
    return mem_printf("%s can't be reached that way: a run has only TCP, to the hosts and ports in "
                      "network.allow, and DNS gives it only their IPv4 addresses",
                      target);
}

static char *network_hint(const struct policy *policy, enum level level, const char *target)
{
    (void)level;
    if (denials_is_loopback(target) && target_list_names_loopback(&policy->network.allow))
        return mem_printf("nothing answered at %s, which is the run's own loopback, but for the "
                          "ports of the host's that network.allow names; start the server",
                          target);
    if (denials_is_loopback(target))
        return mem_printf("the host's network is out of reach, and %s is the run's own loopback; "
                          "start the server in the same run",
                          target);
    if (target[0] == '/' || target[0] == '@')
        return mem_printf("the socket %s is out of this run's reach; use pipes or "
                          "socket.socketpair()",
                          target);
    const char *tool = public_index_tool(target);
    if (tool && !policy_has_index(policy, tool) && !is_listed(policy, target))
        return mem_printf("%s is not allowed; ask the operator to add %s to "
                          "network.package_indexes (--package-index %s)",
                          target, tool, tool);
    if (policy_has_network(policy))
        return online_hint(policy, target);
    return mem_printf("the network is off; ask the operator to allow %s (network.%s)", target,
                      strcmp(target, DENIALS_PACKAGE_INDEX) ? "allow" : "allow_package_index");
}

static char *command_hint(const struct policy *policy, enum level level, const char *target)
{
    (void)level;
    if (policy->any_command)
        return mem_printf("%s can't be executed from a folder that the run may write; give it to "
                          "its interpreter, or ask the operator to set filesystem.exec_workspace",
                          target);
    AUTO_FREE char *allowed = strlist_join(&policy->allowed_commands, ", ");
    return mem_printf("the command %s is not allowed; use only [%.*s], or ask the operator to add "
                      "it to allowed_commands",
                      target, COMMANDS_SHOWN_MAX, allowed);
}

static char *syscall_hint(const struct policy *policy, enum level level, const char *target)
{
    (void)policy, (void)level;
    if (!strcmp(target, "socket"))
        return mem_strdup(
            "the sandbox refuses this kind of socket; use a TCP or Unix stream socket");
    if (!strcmp(target, "shmget") || !strcmp(target, "semget") || !strcmp(target, "msgget") ||
        !strcmp(target, "mq_open"))
        return mem_printf("the sandbox refuses %s, as System V objects and message queues would be "
                          "shared with the host; use shm_open, sem_open, mmap or pipes",
                          target);
    if (!strcmp(target, "chmod"))
        return mem_strdup(
            "the sandbox refuses the setuid bit, and the setgid bit on a file; leave it out");
    return mem_printf("the sandbox refuses %s, as a run has no privileges and reaches only its own "
                      "processes and files; do without it",
                      target);
}

static const struct {
    const char *kind;
    char *(*hint)(const struct policy *policy, enum level level, const char *target);
} kinds[] = {
    {"read", read_hint},       {"write", write_hint},     {"network", network_hint},
    {"command", command_hint}, {"syscall", syscall_hint},
};

static bool has_text(const json_t *denial, const char *key, const char *text)
{
    const char *value = json_string_value(json_object_get(denial, key));
    return value && !strcmp(value, text);
}

bool denials_has(const json_t *denials, const char *kind, const char *target)
{
    for (size_t i = 0; i < json_array_size(denials); i++) {
        const json_t *denial = json_array_get(denials, i);
        if (has_text(denial, "kind", kind) && (!target || has_text(denial, "target", target)))
            return true;
    }
    return false;
}

static void append(json_t *denials, const char *kind, const char *target, const char *hint)
{
    if (json_array_size(denials) < DENIALS_MAX && !denials_has(denials, kind, target))
        json_array_append_new(denials, json_pack("{sssoso}", "kind", kind, "target",
                                                 codec_json_string(target), "hint",
                                                 codec_json_string(hint)));
}

static void show(struct buf *into, struct bytes target)
{
    if (target.len > TARGET_MAX)
        target.len = TARGET_MAX - text_partial_tail(target.data, TARGET_MAX);
    text_add_escaped(into, target.data, target.len);
}

void denials_add(const struct policy *policy, enum level level, const char *kind,
                 struct bytes target, json_t *denials)
{
    AUTO_BUF shown = buf_with_max(4 * TARGET_MAX);
    show(&shown, target);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(kind, kinds[i].kind) != 0)
            continue;
        AUTO_FREE char *hint = kinds[i].hint(policy, level, buf_text(&shown));
        append(denials, kind, buf_text(&shown), hint);
    }
}

static const char *guarded_advice(const char *path)
{
    if (!strstr(path, ".git/"))
        return "the host runs or trusts it; write to a path that is not under it";
    if (text_ends(path, "/config") || text_ends(path, "/config.worktree"))
        return "git on the host would run commands that it names; use `git -c NAME=VALUE`, or "
               "`git config --global` for this run, and give a remote by its URL";
    return "git on the host runs or trusts it; ask the operator to make this change";
}

/* The hint is the path, and then `words`. */
static void append_about(json_t *denials, const char *kind, const char *path, const char *words)
{
    AUTO_BUF shown = buf_with_max(4 * TARGET_MAX);
    show(&shown, bytes_of(path));
    AUTO_FREE char *hint = mem_printf("%s %s", buf_text(&shown), words);
    append(denials, kind, buf_text(&shown), hint);
}

void denials_add_guarded(const char *path, json_t *denials)
{
    AUTO_FREE char *words = mem_printf("is read-only because %s", guarded_advice(path));
    append_about(denials, "write", path, words);
}

void denials_add_read_only(const char *path, json_t *denials)
{
    append_about(denials, "write", path,
                 "can't be changed, as work_dir_mode is read_only; write in $TMPDIR, or ask the "
                 "operator for work_dir_mode: review");
}

void denials_add_hidden(const char *path, json_t *denials)
{
    append_about(denials, "read", path, "is kept from this run by filesystem.hide; do without it");
}

void denials_add_git_folder(const char *path, json_t *denials)
{
    AUTO_BUF shown = buf_with_max(4 * TARGET_MAX);
    show(&shown, bytes_of(path));
    AUTO_FREE char *hint =
        mem_printf("the working directory is a linked worktree or a submodule, whose repository "
                   "lies outside it; to use git there, ask the operator to add %s to "
                   "filesystem.write",
                   buf_text(&shown));
    append(denials, "write", buf_text(&shown), hint);
}
