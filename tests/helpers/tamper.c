/* tamper [-a ABI] [-c CALLS] [-e ERRNO] [-f LABEL] [-i NAME] [-k] [-o LOG] [-w WORD] -- COMMAND...
 *
 * Changes the kernel's answers to a command and all its descendants, from outside, so that the
 * product needs no hooks for its tests. It returns once they have all ended.
 *
 *   -a  the Landlock ABI to claim; a ruleset that is made for it behaves as on that kernel
 *   -c  the calls to count, with spaces between. Each is written to LOG with the label
 *       CALL:N@DEPTH: the Nth such call of a process that is DEPTH generations below the command
 *   -e  the errno to fail with, by default EPERM. With 0 the call is skipped, and seems to succeed
 *   -f  the label to fail, which is written to LOG as "failed"
 *   -i  count only in processes whose name starts with NAME, or with "!NAME" only in the others
 *   -k  kill the process ahead of that call, instead of failing it
 *   -w  count only in processes that have WORD as an argument
 *
 * Counting ends when anyone calls sched_get_priority_max(STARTED). */
#include "base/fd.h"
#include "base/text.h"
#include "sandbox/tree.h"

#include <elf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STARTED = 4242, CALLS_MAX = 512, PROCESSES_MAX = 512 };
enum reason { COUNT_CALL, ASK_ABI, PROGRAM_STARTED };

struct process {
    pid_t pid;
    int depth;
    uint16_t counts[CALLS_MAX];
};

struct tamper {
    long abi, error;
    const char *calls, *failing, *process, *word;
    FILE *log;
    struct process processes[PROCESSES_MAX];
    bool kills, started;
};

static void load_filter(const struct tamper *tamper)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int rc = seccomp_rule_add(filter, SCMP_ACT_TRACE(PROGRAM_STARTED),
                              SCMP_SYS(sched_get_priority_max), 1, SCMP_A0(SCMP_CMP_EQ, STARTED));
    if (tamper->abi)
        rc |= seccomp_rule_add(filter, SCMP_ACT_TRACE(ASK_ABI), SCMP_SYS(landlock_create_ruleset),
                               1, SCMP_A0(SCMP_CMP_EQ, 0));
    char name[64];
    int used;
    for (const char *at = tamper->calls; sscanf(at, "%63s%n", name, &used) == 1; at += used)
        rc |= seccomp_rule_add(filter, SCMP_ACT_TRACE(COUNT_CALL),
                               seccomp_syscall_resolve_name(name), 0);
    /* Where we can, the command is left to set no_new_privs for itself. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, geteuid() != 0);
    if (rc || seccomp_load(filter))
        errx(1, "load the filter");
}

static void answer_instead(pid_t pid, long result)
{
    struct user_regs_struct registers;
    struct iovec all = {&registers, sizeof registers};
    ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &all);
#ifdef __x86_64__
    registers.orig_rax = -1ULL;
    registers.rax = (unsigned long long)result;
#else
    ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL, &(struct iovec){&(int){-1}, sizeof(int)});
    registers.regs[0] = (unsigned long long)result;
#endif
    ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &all);
}

static bool has_argument(pid_t pid, const char *word)
{
    char path[32], words[4096];
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    ssize_t len = fd_read_text_at(AT_FDCWD, path, words, sizeof words);
    for (const char *at = words; at - words < len; at += strlen(at) + 1)
        if (strcmp(at, word) == 0)
            return true;
    return false;
}

static bool is_chosen(const struct tamper *tamper, pid_t pid)
{
    char path[32], name[32];
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    fd_read_text_at(AT_FDCWD, path, name, sizeof name);
    bool others = tamper->process[0] == '!';
    return text_starts(name, tamper->process + others) != others &&
           (!tamper->word || has_argument(pid, tamper->word));
}

static struct process *find_process(struct tamper *tamper, pid_t pid)
{
    struct process *process = tamper->processes;
    while (process->pid && process->pid != pid)
        if (++process == tamper->processes + PROCESSES_MAX)
            errx(1, "too many processes");
    if (!process->pid) {
        AUTO_FD proc = open("/proc", O_PATH | O_CLOEXEC);
        process->pid = pid;
        while ((pid = tree_stat(proc, pid).parent) > 1 && pid != getpid())
            process->depth++;
    }
    return process;
}

static void count_call(struct tamper *tamper, pid_t pid, int number)
{
    if (tamper->started || number >= CALLS_MAX || !is_chosen(tamper, pid))
        return;
    AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
    struct process *process = find_process(tamper, pid);
    AUTO_FREE char *label = mem_printf("%s:%u@%d", name, ++process->counts[number], process->depth);
    bool fails = strcmp(label, tamper->failing) == 0;
    if (fails)
        answer_instead(pid, -tamper->error);
    if (fails && tamper->kills)
        kill(pid, SIGKILL);
    if (tamper->log)
        dprintf(fileno(tamper->log), "%s\n", fails ? "failed" : label);
}

static void on_call(struct tamper *tamper, pid_t pid)
{
    struct __ptrace_syscall_info info;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof info, &info) < 0)
        return;
    if (info.seccomp.ret_data == ASK_ABI)
        answer_instead(pid, tamper->abi);
    else if (info.seccomp.ret_data == PROGRAM_STARTED)
        tamper->started = true;
    else
        count_call(tamper, pid, (int)info.seccomp.nr);
}

static int follow(struct tamper *tamper, pid_t first)
{
    int exit_code = 1, status;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        int event = status >> 16, signal = WSTOPSIG(status);
        if (!WIFSTOPPED(status)) {
            if (pid == first)
                exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            continue;
        }
        if (event == PTRACE_EVENT_SECCOMP)
            on_call(tamper, pid);
        bool stays_stopped = event == PTRACE_EVENT_STOP && signal != SIGTRAP;
        ptrace(stays_stopped ? PTRACE_LISTEN : PTRACE_CONT, pid, 0, event ? 0L : signal);
    }
    return exit_code;
}

static pid_t start(const struct tamper *tamper, char **command)
{
    const long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                         PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL;
    int gate[2];
    pid_t pid = pipe2(gate, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0) {
        char go;
        close(gate[1]);
        if (read(gate[0], &go, 1) != 1)
            _exit(1);
        load_filter(tamper);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    if (pid < 0 || ptrace(PTRACE_SEIZE, pid, 0, options) < 0 || write(gate[1], "", 1) != 1)
        err(1, "trace the command");
    return pid;
}

int main(int argc, char **argv)
{
    struct tamper tamper = {.error = EPERM, .calls = "", .failing = "", .process = ""};
    for (int option; (option = getopt(argc, argv, "+a:c:e:f:i:ko:w:")) != -1;) {
        if (option == 'a')
            tamper.abi = strtol(optarg, NULL, 10);
        else if (option == 'c')
            tamper.calls = optarg;
        else if (option == 'e')
            tamper.error = strtol(optarg, NULL, 10);
        else if (option == 'f')
            tamper.failing = optarg;
        else if (option == 'i')
            tamper.process = optarg;
        else if (option == 'k')
            tamper.kills = true;
        else if (option == 'w')
            tamper.word = optarg;
        else if (option != 'o' || !(tamper.log = fopen(optarg, "we")))
            errx(2, "bad option");
    }
    if (optind == argc)
        errx(2, "no command");
    /* LeakSanitizer works by ptrace, and a process has only one tracer. */
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
    return follow(&tamper, start(&tamper, argv + optind));
}
