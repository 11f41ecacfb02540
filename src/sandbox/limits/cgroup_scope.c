#include "sandbox/limits/cgroup_scope.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/strlist.h"
#include "sandbox/limits/cgroup.h"
#include "sandbox/process.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#define SCOPE_PREFIX "fumehood-scope-"
#define TRIAL_MS 20000

/* Newer versions replace $NAME in a command unless told not to, and older ones refuse the flag. */
static const char *const literal_flags[] = {"--expand-environment=no", "--quiet"};

static bool is_worth_asking(void)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (geteuid() == 0 || !runtime || access("/sys/fs/cgroup/cgroup.controllers", F_OK) < 0)
        return false;
    char memberships[4096];
    AUTO_FREE char *manager = mem_printf("%s/systemd/private", runtime);
    return access(manager, W_OK) == 0 &&
           fd_read_text_at(AT_FDCWD, "/proc/self/cgroup", memberships, sizeof memberships) >= 0 &&
           !strstr(memberships, "/" SCOPE_PREFIX);
}

static struct strlist scope_command(const char *tool, const char *flag, char *const *argv)
{
    const char *const words[] = {
        tool, "--user", "--scope", "--quiet", "--collect", "--property=Delegate=yes", flag};
    struct strlist command = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        strlist_add(&command, words[i]);
    unsigned unique = 0;
    (void)!getrandom(&unique, sizeof unique, 0);
    strlist_push(&command, mem_printf("--unit=" SCOPE_PREFIX "%d-%08x", getpid(), unique));
    strlist_add(&command, "--");
    for (; *argv; argv++)
        strlist_add(&command, *argv);
    return command;
}

static bool succeeds(const struct strlist *command)
{
    pid_t pid;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    int rc = posix_spawn(&pid, command->items[0], &actions, NULL, command->items, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (rc != 0)
        return false;
    AUTO_FD process = process_open(pid);
    if (poll(&(struct pollfd){process, POLLIN}, 1, TRIAL_MS) != 1)
        kill(pid, SIGKILL);
    int status;
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
}

void cgroup_seek_scope(char **argv)
{
    /* Now, since a delegated cgroup can be taken over only while we have no children. */
    struct cgroup_home home;
    cgroup_find(&home);
    if (home.version != 0 || !is_worth_asking())
        return;
    AUTO_FREE char *tool = path_search("systemd-run", "/usr/bin:/bin:/run/current-system/sw/bin");
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    for (size_t i = 0; tool && self && i < COUNT_OF(literal_flags); i++) {
        /* A trial first: once systemd-run has taken our place, its failure would be ours. */
        AUTO_STRLIST trial =
            scope_command(tool, literal_flags[i], (char *[]){self, "--version", NULL});
        if (!succeeds(&trial))
            continue;
        AUTO_STRLIST command = scope_command(tool, literal_flags[i], (char *[]){self, NULL});
        for (char **argument = argv + 1; *argument; argument++)
            strlist_add(&command, *argument);
        execv(tool, command.items);
        return;
    }
}
