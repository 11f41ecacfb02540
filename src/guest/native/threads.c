#include "guest/native/threads.h"

#include "base/text.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <ucontext.h>

/* The C library's own, for setuid(). It lets no program block it, and jemalloc's threads block
 * every other. */
#define STOP_SIGNAL 33
#define HAS_RESTORER 0x04000000
/* A thread that is starting or ending blocks even that, and may be waiting for one that has
 * stopped. So all are let go, and stopped again, each time with twice the patience: 10 s in all. */
#define FIRST_PATIENCE_MS 10
#define ATTEMPTS 10
/* After this many, one that sleeps with the signal blocked is taken to do so for good. */
#define ATTEMPTS_ON_DEAF 4
#define SKIPPED_IDS_MAX 512
#define RSEQ_SIZE 32
#define RSEQ_UNREGISTER 1
#define NAME_SIZE 16
#define THREAD_FLAGS                                                                               \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM)

/* It lies on its thread's stack, beneath the kernel's signal frame. */
struct stopped_thread {
    struct stopped_thread *next;
    siginfo_t *info;
    void *context;
    uintptr_t thread_pointer;
    pid_t id; /* the kernel's */
    char name[NAME_SIZE];
    atomic_int is_released;
};

/* From a thread pointer to the C library's id of that thread, and to its area for rseq(). */
static ptrdiff_t id_offset, rseq_offset;
static unsigned rseq_size;

/* What the handler shares with threads_stop(). The list is CLOSED unless threads are wanted. */
#define CLOSED ((struct stopped_thread *)1)
static struct stopped_thread *_Atomic arrivals = CLOSED;
static atomic_int arrival_count;
static _Atomic uintptr_t avoided, avoided_len;

bool threads_prepare(void)
{
    const pid_t *id = NULL;
    if (raw(SYS_prctl, PR_GET_TID_ADDRESS, &id) < 0 || !id || *id != raw(SYS_gettid) ||
        !dlsym(RTLD_DEFAULT, "gnu_get_libc_version"))
        return false;
    id_offset = (ptrdiff_t)((uintptr_t)id - machine_thread_pointer());
    const ptrdiff_t *offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
    const unsigned *size = dlsym(RTLD_DEFAULT, "__rseq_size");
    if (offset && size && *size) {
        rseq_offset = *offset;
        rseq_size = *size < RSEQ_SIZE ? RSEQ_SIZE : *size;
    }
    return true;
}

static pid_t *id_address(uintptr_t thread_pointer)
{
    return (pid_t *)(thread_pointer + id_offset);
}

static long register_rseq(int flags)
{
    return rseq_size ? raw(SYS_rseq, machine_thread_pointer() + rseq_offset, rseq_size, flags,
                           machine_rseq_signature)
                     : 0;
}

/* The list of robust mutexes follows the id. An empty one points to itself, which proves that. */
static void register_robust_list(void)
{
    struct robust_list_head *head = (void *)((char *)id_address(machine_thread_pointer()) + 16);
    if (head->list.next == &head->list)
        raw(SYS_set_robust_list, head, sizeof *head);
}

void threads_adopt_caller(void)
{
    pid_t *id = id_address(machine_thread_pointer());
    *id = (pid_t)raw(SYS_set_tid_address, id);
    register_robust_list();
    register_rseq(0);
}

int threads_disown_caller(void)
{
    raw(SYS_set_tid_address, NULL);
    raw(SYS_set_robust_list, NULL, sizeof(struct robust_list_head));
    raw(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL);
    /* It may or may not be registered, and an unregistering that fails does not say which. */
    register_rseq(0);
    return (int)register_rseq(RSEQ_UNREGISTER);
}

long threads_fork(void)
{
    long pid = raw(SYS_clone, SIGCHLD);
    if (pid == 0)
        threads_adopt_caller();
    return pid;
}

struct succession {
    _Alignas(16) char stack[8 * KIB];
    ucontext_t place;
    atomic_int is_old; /* the kernel clears it when the old process lets go of the memory */
};

static int take_over(void *context)
{
    struct succession *succession = context;
    while (atomic_load(&succession->is_old))
        raw(SYS_futex, &succession->is_old, FUTEX_WAIT, 1, NULL);
    return setcontext(&succession->place);
}

int threads_change_process(void)
{
    struct succession succession = {.is_old = 1};
    getcontext(&succession.place);
    if (atomic_load(&succession.is_old)) {
        raw(SYS_set_tid_address, &succession.is_old);
        void *stack_top = succession.stack + sizeof succession.stack;
        if (clone(take_over, stack_top, CLONE_VM | SIGCHLD, &succession) > 0)
            raw(SYS_exit_group, 0);
    }
    threads_adopt_caller();
    return atomic_load(&succession.is_old) ? -errno : 0;
}

/* Stopping. */

static void wait_for_release(struct stopped_thread *thread)
{
    while (!atomic_load(&thread->is_released))
        raw(SYS_futex, &thread->is_released, FUTEX_WAIT_PRIVATE, 0, NULL);
}

static void on_stop_signal(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    struct stopped_thread thread = {atomic_load(&arrivals), info, context, machine_thread_pointer(),
                                    (pid_t)raw(SYS_gettid)};
    if (machine_interrupted_at(context) - avoided < avoided_len)
        return;
    raw(SYS_prctl, PR_GET_NAME, thread.name);
    do {
        if (thread.next == CLOSED)
            return;
    } while (!atomic_compare_exchange_weak(&arrivals, &thread.next, &thread));
    atomic_fetch_add(&arrival_count, 1);
    raw(SYS_futex, &arrival_count, FUTEX_WAKE_PRIVATE, 1);
    wait_for_release(&thread);
}

/* One pass over the process's threads. */
struct roll {
    pid_t process;
    size_t seen;    /* beside the caller */
    size_t running; /* of those */
    pid_t straggler;
};

static void call_thread(void *context, int id)
{
    struct roll *roll = context;
    if (id == roll->process)
        return;
    const struct stopped_thread *thread = atomic_load(&arrivals);
    while (thread && thread->id != id)
        thread = thread->next;
    if (!thread && raw(SYS_tgkill, roll->process, id, STOP_SIGNAL) == -ESRCH)
        return;
    roll->seen++;
    if (!thread) {
        roll->running++;
        roll->straggler = id;
    }
}

/* Beside the caller. Negative with no /proc. */
static long count_others(void)
{
    struct stat tasks = {0};
    int rc = raw_stat("/proc/self/task", &tasks);
    return rc < 0 ? rc : (long)tasks.st_nlink - 3;
}

static int call_roll(struct roll *roll)
{
    *roll = (struct roll){(pid_t)raw(SYS_getpid)};
    if (count_others() >= 0)
        return raw_each_number("/proc/self/task", call_thread, roll);
    /* Only a private root can lack /proc, and its pid namespace gives out ids in order. */
    long last = threads_use_id();
    for (pid_t id = roll->process; id < last; id++)
        call_thread(roll, id);
    return last < 0 ? (int)last : 0;
}

static uint64_t now_ms(void)
{
    struct timespec now = {0};
    raw(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void await_arrivals(size_t wanted)
{
    const struct timespec pause = {.tv_nsec = 2000000};
    for (int count; (size_t)(count = atomic_load(&arrival_count)) < wanted;)
        if (raw(SYS_futex, &arrival_count, FUTEX_WAIT_PRIVATE, count, &pause) == -ETIMEDOUT)
            return;
}

/* All have stopped once a pass finds none running, and none has come or gone during it. */
static int gather(uint64_t patience_ms, struct roll *roll)
{
    for (uint64_t deadline = now_ms() + patience_ms;;) {
        size_t before = (size_t)atomic_load(&arrival_count);
        int rc = call_roll(roll);
        if (rc < 0)
            return rc;
        long count = count_others();
        if (!roll->running && roll->seen == before && (count < 0 || (size_t)count == before))
            return 0;
        if (now_ms() > deadline)
            return -ETIMEDOUT;
        await_arrivals(roll->seen);
    }
}

static int attempt(struct threads *threads, uint64_t patience_ms, struct roll *roll)
{
    const struct raw_sigaction ignore = {SIG_IGN};
    const struct raw_sigaction ours = {on_stop_signal,
                                       SA_SIGINFO | SA_RESTART | SA_ONSTACK | HAS_RESTORER,
                                       machine_signal_return, UINT64_MAX};
    struct raw_sigaction theirs;
    atomic_store(&arrival_count, 0);
    atomic_store(&arrivals, NULL);
    raw(SYS_rt_sigaction, STOP_SIGNAL, &ours, &theirs, RAW_SIGSET_SIZE);
    int rc = gather(patience_ms, roll);
    /* To ignore it discards those still pending, which would crash the C library's handler. */
    raw(SYS_rt_sigaction, STOP_SIGNAL, &ignore, NULL, RAW_SIGSET_SIZE);
    raw(SYS_rt_sigaction, STOP_SIGNAL, &theirs, NULL, RAW_SIGSET_SIZE);
    *threads = (struct threads){atomic_exchange(&arrivals, CLOSED), roll->seen};
    if (rc < 0)
        threads_release(threads);
    return rc;
}

struct straggler {
    char name[NAME_SIZE];
    bool sleeps;
    bool blocks;
};

static void read_status(void *context, const char *line)
{
    struct straggler *straggler = context;
    if (text_starts(line, "Name:\t"))
        snprintf(straggler->name, sizeof straggler->name, "%s", line + strlen("Name:\t"));
    straggler->sleeps |= text_starts(line, "State:\tS");
    straggler->blocks |= raw_field(line, "SigBlk:", 16) >> (STOP_SIGNAL - 1) & 1;
}

static struct straggler examine(pid_t id)
{
    char path[64];
    struct straggler straggler = {"?"};
    snprintf(path, sizeof path, "/proc/self/task/%d/status", id);
    raw_each_line(path, read_status, &straggler);
    return straggler;
}

int threads_stop(struct threads *threads, uintptr_t avoid, size_t avoid_len, struct err *err)
{
    *threads = (struct threads){0};
    if (count_others() == 0)
        return 0;
    avoided = avoid;
    avoided_len = avoid_len;
    struct straggler straggler = {0};
    for (unsigned made = 0, deaf = 0; made < ATTEMPTS && deaf < ATTEMPTS_ON_DEAF; made++) {
        struct roll roll;
        int rc = attempt(threads, (uint64_t)FIRST_PATIENCE_MS << made, &roll);
        if (rc != -ETIMEDOUT)
            return rc < 0 ? raw_fail(err, rc, "the interpreter's threads can't be listed") : 0;
        /* Long enough for one that waited for a stopped thread to get on. */
        raw(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000000L << made / 2}, NULL);
        straggler = examine(roll.straggler);
        deaf = straggler.sleeps && straggler.blocks ? deaf + 1 : 0;
    }
    return err_set(err, -EBUSY, "a thread (%s) %s, so it could not be brought back", straggler.name,
                   straggler.blocks ? "blocks every signal" : "does not stop when it is asked to");
}

void threads_release(const struct threads *threads)
{
    for (struct stopped_thread *thread = threads->first, *next; thread; thread = next) {
        next = thread->next; /* it is gone as soon as it is released */
        atomic_store(&thread->is_released, 1);
        raw(SYS_futex, &thread->is_released, FUTEX_WAKE_PRIVATE, 1);
    }
}

/* Coming back. */

static int end_at_once(void *unused)
{
    (void)unused;
    return 0;
}

long threads_use_id(void)
{
    _Alignas(16) char stack[1024];
    int id = clone(end_at_once, stack + sizeof stack, THREAD_FLAGS | CLONE_VFORK, NULL);
    return id < 0 ? -errno : id;
}

bool threads_keep_id(const struct threads *threads, pid_t id)
{
    const struct stopped_thread *thread = threads->first;
    while (thread && *id_address(thread->thread_pointer) != id)
        thread = thread->next;
    return thread != NULL;
}

/* A new thread with such an id would pass for the holder of the old one's mutexes. */
void threads_skip_ids(const struct threads *threads)
{
    long now = raw(SYS_getpid), goal = now;
    for (const struct stopped_thread *thread = threads->first; thread; thread = thread->next) {
        pid_t kept = *id_address(thread->thread_pointer);
        if (kept > goal && kept - now <= SKIPPED_IDS_MAX)
            goal = kept;
    }
    for (int used = 0; now > 0 && now < goal && used < SKIPPED_IDS_MAX; used++)
        now = threads_use_id();
}

static int go_on(void *context)
{
    struct stopped_thread *thread = context;
    raw(SYS_prctl, PR_SET_NAME, thread->name);
    register_rseq(0);
    wait_for_release(thread);
    machine_leave_handler(thread->info, thread->context);
}

int threads_revive(const struct threads *threads, struct buf *frame, struct err *err)
{
    for (struct stopped_thread *thread = threads->first; thread; thread = thread->next) {
        /* What lay beneath its record is no longer needed. */
        void *stack_top = (void *)((uintptr_t)thread & ~(uintptr_t)15);
        int id = clone(go_on, stack_top, THREAD_FLAGS | CLONE_SETTLS | CLONE_CHILD_CLEARTID, thread,
                       NULL, thread->thread_pointer, id_address(thread->thread_pointer));
        if (id < 0)
            return raw_fail(err, -errno, "limits.processes leaves no room for its %zu threads",
                            threads->count);
        char ids[32];
        snprintf(ids, sizeof ids, "%d:%d", thread->id, id);
        frame_add_text(frame, "thread", ids);
    }
    threads_release(threads);
    return 0;
}
