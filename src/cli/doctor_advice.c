#include "cli/doctor_advice.h"

#include "base/fd.h"
#include "base/member.h"
#include "explain/layers.h"
#include "sandbox/level.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool setting_is(const char *path, const char *value)
{
    char text[32];
    return fd_read_text_at(AT_FDCWD, path, text, sizeof text) > 0 && strcmp(text, value) == 0;
}

/* Our own path, as one word of a command that people paste after sudo. */
static char *quoted_binary(void)
{
    AUTO_FREE char *binary = realpath("/proc/self/exe", NULL);
    return binary && !strchr(binary, '\'') ? mem_printf("'%s'", binary) : mem_strdup("fumehood");
}

/* `isolation` is engine_describe()'s. */
static const struct level_traits *traits_of(const json_t *isolation)
{
    enum level level = LEVEL_AUTO;
    while (level + 1 < COUNT_OF(level_names) && !member_is(isolation, "level", level_names[level]))
        level++;
    return level_traits(level);
}

static char *get_namespaces(const struct policy *policy)
{
    AUTO_FREE char *binary = quoted_binary();
    if (policy->isolation != LEVEL_AUTO && !level_traits(policy->isolation)->own_users)
        return mem_strdup("the policy asks for the landlock level: --set isolation=auto");
    if (setting_is("/proc/sys/user/max_user_namespaces", "0\n"))
        return mem_strdup("user namespaces are off: sudo sysctl -w user.max_user_namespaces=15000");
    if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return mem_strdup("user namespaces are root's alone: "
                          "sudo sysctl -w kernel.unprivileged_userns_clone=1");
    if (prctl(PR_GET_SECCOMP) > 0)
        return mem_strdup("a seccomp filter around fumehood, as in a container, refuses namespaces "
                          "or mounts: run it on the host, or give it a profile that allows them");
    if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"))
        return mem_printf("AppArmor restricts user namespaces: sudo %s setup --apply", binary);
    return mem_strdup("allow user namespaces and mounts in them; the kernel's log may name the "
                      "security module that refused");
}

static char *get_landlock(void)
{
    return mem_strdup("use Linux 5.13 or later, with landlock in /sys/kernel/security/lsm; the "
                      "boot parameter lsm= sets that list");
}

static char *get_cgroup(const struct host *host)
{
    bool systemd = access("/run/systemd/system", F_OK) == 0;
    if (host->cgroups.version == 1)
        return mem_strdup("no cgroup of this controller is writable: mount its v1 hierarchy for "
                          "writing, or boot with cgroup v2");
    if (host->cgroups.version == 2 && (!systemd || host->uid == 0))
        return mem_strdup("our cgroup lacks this controller: add it to cgroup.subtree_control in "
                          "the cgroups above ours");
    if (host->cgroups.version == 2)
        return mem_strdup(
            "our cgroup lacks this controller: run `sudo systemctl edit "
            "user@.service`, add [Service] Delegate=cpu memory pids, and log in anew");
    if (!systemd)
        return mem_strdup(
            "no cgroup is writable: start fumehood alone in one that it may write, or "
            "put a limit on the container as a whole");
    if (host->uid != 0 && access("/sys/fs/cgroup/cgroup.controllers", F_OK) < 0)
        return mem_strdup("systemd gives users no v1 cgroups: boot with "
                          "systemd.unified_cgroup_hierarchy=1");
    return mem_printf("no cgroup is writable: systemd-run %s--scope -p Delegate=yes fumehood ...",
                      host->uid == 0 ? "" : "--user ");
}

/* The setting that turns a layer on, if the policy has it off. */
static const char *missing_setting(enum layer layer, const struct policy *policy)
{
    const struct limits *limits = &policy->limits;
    const struct {
        bool off;
        const char *setting;
    } layers[LAYER_COUNT] = {
        [LAYER_COMMANDS] = {policy->any_command, "allowed_commands=python3"},
        [LAYER_MEMORY] = {limits->memory_bytes == UNLIMITED, "limits.memory=1GiB"},
        [LAYER_CPU] = {limits->millicpus == UNLIMITED, "limits.cpus=2"},
        [LAYER_PROCESSES] = {limits->processes == UNLIMITED, "limits.processes=128"},
        [LAYER_DISK] = {limits->disk_bytes == UNLIMITED, "limits.disk=512MiB"},
    };
    return layers[layer].off ? layers[layer].setting : NULL;
}

char *advice_for(enum layer layer, const json_t *isolation, const struct policy *policy,
                 const struct host *host)
{
    const json_t *layers = json_object_get(isolation, "layers");
    bool enforced = member_is(json_object_get(layers, layer_names[layer]), "state",
                              layer_state_names[STATE_ENFORCED]);
    const struct level_traits *traits = traits_of(isolation);
    const char *setting = missing_setting(layer, policy);
    if (setting)
        return mem_printf("the policy sets no bound: --set %s, for example", setting);
    switch (layer) {
    case LAYER_FILESYSTEM:
    case LAYER_COMMANDS:
        return !traits->private_root ? get_namespaces(policy)
               : host->landlock_abi  ? NULL
                                     : get_landlock();
    case LAYER_NETWORK:
        return traits->own_network ? NULL : get_namespaces(policy);
    case LAYER_PROCESS_TREE:
        return traits->own_processes ? NULL : get_namespaces(policy);
    case LAYER_MEMORY:
    case LAYER_CPU:
    case LAYER_PROCESSES:
        return enforced ? NULL : get_cgroup(host);
    case LAYER_DISK:
        if (!enforced && (policy->work_dir || policy->home || policy->write.count))
            return mem_strdup(
                "host folders are only watched: leave work_dir, home and "
                "filesystem.write unset, or put them on a file system of bounded size");
        return enforced ? NULL : get_namespaces(policy);
    default:
        return enforced ? NULL : mem_strdup(layers_remedy(layer));
    }
}

void advice_add_notes(const json_t *isolation, const struct host *host, json_t *notes)
{
    static const char yama[] = "/proc/sys/kernel/yama/ptrace_scope";
    char memberships[4096];
    fd_read_text_at(AT_FDCWD, "/proc/self/cgroup", memberships, sizeof memberships);
    const char *refusal = member_text(isolation, "namespaces_error");
    bool brokered = traits_of(isolation)->brokered;
    const struct {
        bool applies;
        const char *text;
    } remarks[] = {
        /* They don't ask systemd for a scope as we did, so this report would flatter them. */
        {strstr(memberships, "/fumehood-scope-"),
         "`fumehood run` and `exec` have the watchdog instead of a cgroup, unless you start them "
         "with systemd-run --user --scope -p Delegate=yes"},
        {brokered && (setting_is(yama, "2\n") || setting_is(yama, "3\n")),
         "kernel.yama.ptrace_scope is above 1, so at this level chmod, touch and connect fail "
         "inside a run"},
        {host->landlock_abi == 1,
         "before Linux 5.19, Landlock lets no run rename or link a file into another folder"},
    };
    if (refusal)
        json_array_append_new(notes, json_sprintf("the namespaces level failed: %s", refusal));
    for (size_t i = 0; i < COUNT_OF(remarks); i++)
        if (remarks[i].applies)
            json_array_append_new(notes, json_string(remarks[i].text));
}
