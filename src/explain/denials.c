/* An error counts as a denial only if the policy refuses what was tried whatever the host holds.
 * So the verdict is the same for a file that exists and one that does not, and doubt means silence.
 */
#include "explain/denials.h"

#include "base/path.h"
#include "base/text.h"
#include "explain/denial_list.h"
#include "explain/faults.h"
#include "sandbox/level.h"
#include "shell/validator.h"

#include <string.h>

/* Each fault searches the code several times, on the loop that holds every run's deadline. */
#define CODE_SEARCHED_MAX (64 * KIB)

#define UNKNOWN_HOST "the host"
#define UNKNOWN_CALL "this system call"

struct inquiry {
    const struct evidence *evidence;
    json_t *denials;
    char cwd[FAULT_TEXT_SIZE]; /* empty if it is not known */
    bool network_told;
    const char *ctypes_call; /* once it has been looked for */
};

/* Refused to every run, by the names that programs and messages use. */
static const char *const refused_calls[] = {
    "add_key",        "bpf",         "chown",           "chroot",       "clock_settime",
    "io_uring_setup", "io_uring",    "keyctl",          "memfd_create", "mknod",
    "mount",          "nsenter",     "perf_event_open", "pivot_root",   "process_vm_readv",
    "ptrace",         "reboot",      "setegid",         "seteuid",      "setgid",
    "setgroups",      "sethostname", "setns",           "setresgid",    "setresuid",
    "setreuid",       "setuid",      "socket",          "strace",       "swapon",
    "umount",         "unshare",     "userfaultfd",
};

static bool deny(const struct inquiry *inquiry, const char *kind, const char *target)
{
    const struct evidence *evidence = inquiry->evidence;
    denials_add(evidence->policy, evidence->level, kind, bytes_of(target), inquiry->denials);
    return true;
}

static bool deny_guarded(const struct inquiry *inquiry, const char *path)
{
    const struct evidence *evidence = inquiry->evidence;
    if (evidence->policy->work_dir_mode == WORK_DIR_READ_ONLY &&
        path_within(path, evidence->workspace))
        denials_add_read_only(path, inquiry->denials);
    else
        denials_add_guarded(path, inquiry->denials);
    return true;
}

static bool within_any(const char *path, const struct strlist *tops)
{
    for (size_t i = 0; tops && i < tops->count; i++)
        if (path_within(path, tops->items[i]))
            return true;
    return false;
}

/* By its text alone. NULL if it is relative to a folder that we don't know. */
static char *path_from(const char *cwd, const char *name)
{
    if (!name[0] || (name[0] != '/' && cwd[0] != '/'))
        return NULL;
    char *path = path_absolute(cwd, name);
    for (char *up = path; (up = strstr(up, "/.."));) {
        const char *rest = up + strlen("/..");
        if (*rest && *rest != '/') {
            up++;
            continue;
        }
        while (up > path && *--up != '/')
            continue;
        memmove(up, rest, strlen(rest) + 1);
    }
    if (!path[0])
        memcpy(path, "/", sizeof "/");
    return path;
}

static char *full_path(const struct inquiry *inquiry, const char *name)
{
    return path_from(inquiry->cwd, name);
}

static bool may_write(const struct evidence *evidence, const char *path)
{
    return path_within(path, evidence->workspace) || within_any(path, evidence->writable);
}

static bool may_read(const struct evidence *evidence, const char *path)
{
    /* On most systems these are links into /usr, and the list has only where they lead. */
    bool linked = path_within(path, "/bin") || path_within(path, "/sbin") ||
                  path_within(path, "/lib") || path_within(path, "/lib64");
    return linked || may_write(evidence, path) || within_any(path, evidence->readable);
}

static size_t count_in(struct bytes text, struct bytes part)
{
    const char *first = text.len ? memmem(text.data, text.len, part.data, part.len) : NULL;
    if (!first)
        return 0;
    size_t rest = text.len - (size_t)(first - text.data) - 1;
    return memmem(first + 1, rest, part.data, part.len) ? 2 : 1;
}

/* A run has a /tmp of its own. At the landlock level the C library leads there. */
static bool is_in_own_tmp(const struct evidence *evidence, const char *path)
{
    const struct policy *policy = evidence->policy;
    if (!path_within(path, "/tmp") && !path_within(path, "/dev/shm"))
        return false;
    if (!level_traits(evidence->level)->private_root)
        return !may_read(evidence, path);
    return !path_within(path, evidence->workspace) && !within_any(path, &policy->read) &&
           !within_any(path, &policy->write);
}

/* A path there is taken for the host's only if it is in a folder that the code names just this
 * once, and so did not make. To write in /tmp/out and forget to make it is still an ordinary bug,
 * so for a write the folder must also be nested, or have a name that a machine made up. */
static bool meant_the_hosts_tmp(struct bytes code, const char *path, bool writing)
{
    const char *slash = text_starts(path, "/tmp/") ? strchr(path + strlen("/tmp/"), '/') : NULL;
    if (!slash)
        return false;
    AUTO_FREE char *folder = mem_copy(path, (size_t)(slash - path));
    bool foreign =
        strchr(slash + 1, '/') || text_starts(folder, "/tmp/tmp") || strpbrk(folder, "0123456789");
    return (foreign || !writing) && count_in(code, bytes_of(path)) == 1 &&
           count_in(code, bytes_of(folder)) == 1 &&
           !faults_mention(code, ANY_OF("mkdir", "makedirs"));
}

/* A shell does not say where it was. Only a guard fails so within the workspace, where it began. */
static bool judge_relative(const struct inquiry *inquiry, int error, const char *name)
{
    const struct evidence *evidence = inquiry->evidence;
    bool by_landlock = error == EACCES && evidence->policy->work_dir_mode == WORK_DIR_READ_ONLY;
    if (!name[0] || (error != EROFS && error != EBUSY && !by_landlock))
        return false;
    AUTO_FREE char *path = path_from(evidence->workspace, name);
    if (path && within_any(path, evidence->guarded))
        return deny_guarded(inquiry, path);
    bool may_be_guarded = evidence->guarded && evidence->guarded->count;
    return error == EROFS && !may_be_guarded && deny(inquiry, "write", name);
}

static bool judge_hidden(const struct inquiry *inquiry, const struct fault *fault, const char *name)
{
    const char *cwd = inquiry->cwd[0] == '/' ? inquiry->cwd : inquiry->evidence->workspace;
    AUTO_FREE char *path = path_from(cwd, name);
    bool is_hidden = path && fault->error != ENOENT && within_any(path, inquiry->evidence->hidden);
    if (is_hidden)
        denials_add_hidden(path, inquiry->denials);
    return is_hidden;
}

static bool judge_path(const struct inquiry *inquiry, const struct fault *fault, const char *name)
{
    const struct evidence *evidence = inquiry->evidence;
    if (judge_hidden(inquiry, fault, name))
        return true;
    AUTO_FREE char *path = full_path(inquiry, name);
    bool writing = fault->intent == INTENT_WRITE || fault->error == EROFS || fault->error == EPERM;
    const char *kind = writing ? "write" : "read";
    if (!path)
        return judge_relative(inquiry, fault->error, name);
    if (within_any(path, evidence->guarded))
        return fault->error != ENOENT && fault->intent != INTENT_READ &&
               deny_guarded(inquiry, path);
    if (fault->error == EBUSY)
        return false;
    /* A run owns what it can write, so this can only be a set-id bit. */
    if (may_write(evidence, path) && fault->error == EPERM && strstr(fault->context, "chmod"))
        return deny(inquiry, "syscall", "chmod");
    if (fault->error != EROFS && is_in_own_tmp(evidence, path))
        return meant_the_hosts_tmp(evidence->code, path, writing) && deny(inquiry, kind, path);
    if (fault->error != EROFS && may_write(evidence, path))
        return false;
    if (!may_read(evidence, path))
        return deny(inquiry, kind, path);
    /* It can be seen, so a missing file is missing, and an unreadable one has its own mode. */
    bool by_landlock =
        !level_traits(evidence->level)->private_root && fault->intent == INTENT_UNKNOWN;
    return fault->error != ENOENT && (writing || by_landlock) && deny(inquiry, "write", path);
}

static bool judge_file(const struct inquiry *inquiry, const struct fault *fault)
{
    /* Of a copy's or a link's two paths, it is the second that is written. */
    return judge_path(inquiry, fault, fault->path2) || judge_path(inquiry, fault, fault->path);
}

static bool judge_command(const struct inquiry *inquiry, const struct fault *fault)
{
    const struct evidence *evidence = inquiry->evidence;
    const char *name = fault->path;
    if (!name[0])
        return false;
    AUTO_FREE char *path = strchr(name, '/') ? full_path(inquiry, name) : NULL;
    if (path && !may_read(evidence, path))
        return deny(inquiry, "read", path);
    bool in_workspace = path ? may_write(evidence, path) : strchr(name, '/') != NULL;
    bool refused = !shell_command_listed(evidence->policy, name) ||
                   (in_workspace && !evidence->policy->exec_workspace);
    return fault->error == EACCES && refused && deny(inquiry, "command", name);
}

/* Nothing listening on loopback is the program's own fault if it could have started the server. */
static bool meant_the_host(const struct evidence *evidence)
{
    return evidence->code.len &&
           !faults_mention(evidence->code, ANY_OF("bind", "listen", "erve", "Popen", ".run(", "& ",
                                                  "&\n", "&\r", "Thread", "Process"));
}

static bool judge_network(struct inquiry *inquiry, const struct fault *fault)
{
    const struct evidence *evidence = inquiry->evidence;
    const char *address = fault->address;
    bool refused = fault->error == ECONNREFUSED || fault->error == FAULT_UNCONNECTED;
    if (denials_is_loopback(address) && !(refused && meant_the_host(evidence)))
        return false;
    if (fault->error == ECONNREFUSED && !denials_is_loopback(address))
        return false;
    if (fault->error == FAULT_UNRESOLVED && !address[0] && strstr(fault->context, "gethostname("))
        return false;
    /* The proxy and the broker know better, and one failure is often told several times. */
    if (inquiry->network_told)
        return true;
    /* With the network on, they tell of every connection that they refuse. */
    if (refused && !denials_is_loopback(address) && policy_has_network(evidence->policy))
        return false;
    inquiry->network_told = true;
    if (fault->error != FAULT_NO_INDEX)
        return deny(inquiry, "network", address[0] ? address : UNKNOWN_HOST);
    const struct policy *policy = evidence->policy;
    return !policy_has_network(policy) && deny(inquiry, "network", DENIALS_PACKAGE_INDEX);
}

static bool has_name(const char *text, const char *name)
{
    for (const char *at = text; (at = strstr(at, name)); at++) {
        char after = at[strlen(name)];
        if ((at == text || at[-1] == '.' || at[-1] == ' ') && (after == '(' || after == ':'))
            return true;
    }
    return false;
}

/* Code that goes through ctypes raises the error on a later line than it made the call. */
static const char *call_through_ctypes(struct bytes code)
{
    for (size_t i = 0; i < COUNT_OF(refused_calls); i++)
        if (faults_mention(code, ANY_OF(refused_calls[i])))
            return refused_calls[i];
    return UNKNOWN_CALL;
}

static bool judge_syscall(struct inquiry *inquiry, const struct fault *fault)
{
    const struct evidence *evidence = inquiry->evidence;
    const char *line = fault->context;
    bool identity = faults_mention(bytes_of(line), ANY_OF("uid(", "gid(", "chown")) != NULL;
    /* An id that the user namespace does not map is invalid rather than forbidden. */
    if (fault->error == EINVAL && !(identity && level_traits(evidence->level)->own_users))
        return false;
    /* The broker has named it already. */
    if (fault->error == ENOSYS && denials_has(inquiry->denials, "syscall", NULL))
        return true;
    if (strstr(line, "socket.__init__("))
        return deny(inquiry, "syscall", "socket");
    if (fault->error == EACCES && !text_starts(line, "mount: "))
        return false;
    for (size_t i = 0; fault->intent != INTENT_CONNECT && i < COUNT_OF(refused_calls); i++)
        if (has_name(line, refused_calls[i]))
            return deny(inquiry, "syscall", refused_calls[i]);
    if (fault->error == EPERM && has_name(line, "kill"))
        return deny(inquiry, "syscall", "kill");
    if (!strstr(line, "raise ") || !faults_mention(evidence->code, ANY_OF("get_errno")))
        return false;
    if (!inquiry->ctypes_call)
        inquiry->ctypes_call = call_through_ctypes(evidence->code);
    return deny(inquiry, "syscall", inquiry->ctypes_call);
}

static bool judge_access(struct inquiry *inquiry, const struct fault *fault)
{
    const struct evidence *evidence = inquiry->evidence;
    if (fault->intent == INTENT_EXECUTE)
        return judge_command(inquiry, fault);
    if (fault->intent != INTENT_CONNECT)
        return judge_file(inquiry, fault);
    AUTO_FREE char *socket = fault->address[0] == '/' ? full_path(inquiry, fault->address) : NULL;
    bool refused = socket ? !may_write(evidence, socket) && !is_in_own_tmp(evidence, socket)
                          : fault->error != ENOENT && level_traits(evidence->level)->brokered;
    return refused && judge_network(inquiry, fault);
}

/* Goes on only past what the sandbox caused: an ordinary error explains the failure by itself. */
static bool judge(void *context, const struct fault *fault)
{
    struct inquiry *inquiry = context;
    switch (fault->error) {
    case FAULT_UNRESOLVED:
    case FAULT_UNCONNECTED:
    case FAULT_NO_INDEX:
    case ENETUNREACH:
    case ECONNREFUSED:
        return judge_network(inquiry, fault);
    case EAFNOSUPPORT:
        return deny(inquiry, "syscall", "socket");
    case ENOSYS:
    case EINVAL:
        return judge_syscall(inquiry, fault);
    case EPERM:
    case EACCES:
        return judge_syscall(inquiry, fault) || judge_access(inquiry, fault);
    case ENOENT:
    case EROFS:
    case EBUSY:
        return judge_access(inquiry, fault);
    default:
        return false;
    }
}

/* A part of the code would mislead, since what it lacks counts too. */
static struct evidence without_long_code(const struct evidence *evidence)
{
    struct evidence bounded = *evidence;
    if (bounded.code.len > CODE_SEARCHED_MAX)
        bounded.code = (struct bytes){0};
    return bounded;
}

void denials_infer(const struct evidence *evidence, json_t *denials)
{
    struct evidence bounded = without_long_code(evidence);
    struct inquiry inquiry = {&bounded, denials, "", denials_has(denials, "network", NULL)};
    struct bytes cwd = evidence->failure ? frame_get(evidence->failure, "cwd") : (struct bytes){0};
    if (cwd.len && cwd.len < sizeof inquiry.cwd)
        memcpy(inquiry.cwd, cwd.data, cwd.len);
    if (evidence->git_folder && evidence->failed &&
        faults_mention(evidence->errors, ANY_OF(evidence->git_folder, "not a git repository")))
        denials_add_git_folder(evidence->git_folder, denials);
    faults_visit(&bounded, judge, &inquiry);
}

static bool note_error(void *context, const struct fault *fault)
{
    *(int *)context = fault->error;
    return false;
}

bool denials_own_fault(const struct evidence *evidence)
{
    int error = 0;
    struct evidence bounded = without_long_code(evidence);
    if (faults_visit(&bounded, note_error, &error))
        return true;
    if (error) /* the broker refuses with these, and tools hide them behind the last three */
        return error != EACCES && error != EPERM && error != EROFS && error != ENOSYS &&
               error != ECONNREFUSED && error != ENETUNREACH && error != FAULT_UNCONNECTED &&
               error != FAULT_UNRESOLVED && error != FAULT_NO_INDEX;
    return evidence->failure &&
           !bytes_equal(frame_get(evidence->failure, "type"), "subprocess.CalledProcessError");
}

struct limit_inquiry {
    const struct evidence *evidence;
    const char *limit;
};

static const char *if_set(uint64_t value, const char *name, const char *otherwise)
{
    return value == UNLIMITED ? otherwise : name;
}

static const char *limit_behind(const struct evidence *evidence, const struct fault *fault)
{
    const struct limits *limits = &evidence->policy->limits;
    const char *address_space = if_set(limits->address_space_bytes, "address_space", NULL);
    switch (fault->error) {
    case ENOMEM:
        return address_space ? address_space : if_set(limits->memory_bytes, "memory", NULL);
    case FAULT_UNMAPPED: /* a noexec mount gives the same words */
        return strstr(fault->context, evidence->workspace) ? NULL : address_space;
    case FAULT_NO_TASK:
        return if_set(limits->processes, "processes", address_space);
    case EMFILE:
        return if_set(limits->open_files, "open_files", NULL);
    case EFBIG:
        return if_set(limits->file_size_bytes, "file_size", NULL);
    case ENOSPC:
        return faults_mention(evidence->code, ANY_OF("/dev/full"))
                   ? NULL
                   : if_set(limits->disk_bytes, "disk", NULL);
    default:
        return NULL;
    }
}

static bool judge_limit(void *context, const struct fault *fault)
{
    struct limit_inquiry *inquiry = context;
    inquiry->limit = limit_behind(inquiry->evidence, fault);
    return false;
}

const char *denials_infer_limit(const struct evidence *evidence)
{
    struct evidence bounded = without_long_code(evidence);
    struct limit_inquiry inquiry = {&bounded, NULL};
    faults_visit(&bounded, judge_limit, &inquiry);
    return inquiry.limit;
}
