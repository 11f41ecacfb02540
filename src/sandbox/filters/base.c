/* What templates, inits and runs all live under. */
#include "rules.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* Whatever is not named gets ENOSYS, so that libraries fall back as they do on an old kernel. That
 * includes clone3() and the *xattrat() calls, whose arguments lie in memory, out of our sight. */
const struct rule base_calls[] = {
    {"descriptors", ALLOW,
     "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close "
     "close_range dup dup2 dup3 fcntl ioctl flock pipe pipe2 copy_file_range fsync fdatasync "
     "sync_file_range fadvise64 readahead fallocate ftruncate"},
    {"files", ALLOW,
     "open openat openat2 creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat "
     "faccessat2 getdents getdents64 getcwd chdir fchdir readlink readlinkat mkdir mkdirat rmdir "
     "mknod mknodat link linkat symlink symlinkat unlink unlinkat rename renameat renameat2 "
     "truncate umask inotify_init inotify_init1 inotify_add_watch inotify_rm_watch"},
    {"file attributes", ALLOW,
     "chmod fchmod fchmodat ?fchmodat2 chown lchown fchown fchownat utime utimes futimesat "
     "utimensat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr "
     "fsetxattr removexattr lremovexattr fremovexattr"},
    {"waiting", ALLOW,
     "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
     "epoll_pwait2 eventfd eventfd2 futex ?futex_waitv pause restart_syscall"},
    {"memory", ALLOW,
     "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 mlockall munlock "
     "munlockall membarrier memfd_create mbind get_mempolicy set_mempolicy pkey_alloc pkey_free "
     "pkey_mprotect ?map_shadow_stack ?mseal"},
    {"processes", ALLOW,
     "clone fork vfork execve execveat exit exit_group wait4 waitid unshare setns getpid getppid "
     "gettid getpgid getpgrp getsid setpgid setsid set_tid_address set_robust_list rseq arch_prctl "
     "prctl pidfd_open getrlimit setrlimit prlimit64 getrusage times"},
    {"scheduling", ALLOW,
     "sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam "
     "sched_setparam sched_getscheduler sched_setscheduler sched_get_priority_max "
     "sched_get_priority_min sched_rr_get_interval getpriority setpriority ioprio_get ioprio_set "
     "getcpu"},
    {"signals", ALLOW,
     "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending "
     "rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd "
     "signalfd4"},
    {"time", ALLOW,
     "time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer "
     "setitimer timer_create timer_delete timer_gettime timer_settime timer_getoverrun "
     "timerfd_create timerfd_gettime timerfd_settime"},
    {"identity, which without capabilities can only stay or shrink", ALLOW,
     "getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid "
     "setfsuid setgid setregid setresgid setfsgid setgroups capget capset"},
    {"further confinement", ALLOW,
     "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self"},
    {"sockets", ALLOW,
     "socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername "
     "getsockopt setsockopt sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg"},
    {"System V and POSIX IPC", ALLOW,
     "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open "
     "mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr"},
    {"the machine", ALLOW, "uname sysinfo getrandom"},

    {"stalls every writer on the host; succeeds and does nothing", REFUSE(0), "sync syncfs"},
    /* EINVAL means "not with these descriptors", so callers read and write instead; libuv would
     * not after ENOSYS. copy_file_range() takes only regular files. */
    {"can sleep holding a pipe's lock, for which the engine would wait", REFUSE(EINVAL),
     "splice tee sendfile"},
    {"does I/O that no filter sees", REFUSE(EPERM),
     "io_uring_setup io_uring_enter io_uring_register"},
    {"the usual tools of a kernel exploit", REFUSE(EPERM),
     "bpf perf_event_open userfaultfd modify_ldt vmsplice"},
    {"keyrings belong to the user, not to a namespace", REFUSE(EPERM),
     "add_key request_key keyctl"},
    {"reads or steers another process", REFUSE(EPERM),
     "ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp move_pages "
     "migrate_pages"},
    {"changes what paths mean", REFUSE(EPERM),
     "mount umount2 pivot_root chroot open_tree move_mount fsopen fsconfig fsmount fspick "
     "mount_setattr"},
    {"reaches files without a path", REFUSE(EPERM), "open_by_handle_at fanotify_init"},
    {"turns off address randomisation and non-executable memory", REFUSE(EPERM), "personality"},
    {"administers the host", REFUSE(EPERM),
     "init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff "
     "syslog acct quotactl settimeofday clock_settime clock_adjtime adjtimex sethostname "
     "setdomainname iopl ioperm vhangup"},
    {0},
};

#define SET_ID (S_ISUID | S_ISGID)
#define NEW_NAMESPACES                                                                             \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)
/* O_TMPFILE without O_DIRECTORY, which differs between architectures. */
#define UNNAMED_FILE (O_TMPFILE & ~O_DIRECTORY)
#define TCP_OR_UDP (BIT(0) | BIT(IPPROTO_TCP) | BIT(IPPROTO_UDP))
#define GROW_OR_PUNCH (BIT(0) | BIT(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE))
/* XFS's ioctls on a struct space_resv. The last three work on every file system. */
#define SPACE_IOCTL(number) _IOW('X', number, char[48])
enum { ALLOCSP = 10, ALLOCSP64 = 36, RESVSP = 40, RESVSP64 = 42, ZERO_RANGE = 57 };

static const char huge_pages[] = "reserved huge pages count toward no memory limit";
static const char set_id[] = "leaves a program that runs as its owner";
static const char namespaces[] = "a new user namespace has every capability";
static const char reserves[] = "takes disk space that RLIMIT_FSIZE does not bound";
static const char protocols[] = "little-used protocols are kernel surface; vsock leaves the host";

const struct rule base_arguments[] = {
    {"a socket sent to the engine would make its close() wait; succeeds and does nothing",
     REFUSE(0),
     "setsockopt",
     {IS(1, SOL_SOCKET), IS(2, SO_LINGER)}},
    /* A run's chmod() with S_ISGID is in run.c, since the broker may do it for a folder. */
    {set_id, REFUSE(EPERM), "chmod fchmod", {HAS(1, S_ISUID)}},
    {set_id, REFUSE(EPERM), "fchmodat ?fchmodat2", {HAS(2, S_ISUID)}},
    {set_id, REFUSE(EPERM), "creat mknod", {HAS_ANY(1, SET_ID)}},
    {set_id, REFUSE(EPERM), "mknodat", {HAS_ANY(2, SET_ID)}},
    {set_id, REFUSE(EPERM), "open", {HAS(1, O_CREAT), HAS_ANY(2, SET_ID)}},
    {set_id, REFUSE(EPERM), "open", {HAS(1, UNNAMED_FILE), HAS_ANY(2, SET_ID)}},
    {set_id, REFUSE(EPERM), "openat", {HAS(2, O_CREAT), HAS_ANY(3, SET_ID)}},
    {set_id, REFUSE(EPERM), "openat", {HAS(2, UNNAMED_FILE), HAS_ANY(3, SET_ID)}},

    {namespaces, REFUSE(EPERM), "clone", {HAS_ANY(0, NEW_NAMESPACES)}},
    {namespaces, REFUSE(EPERM), "unshare", {HAS_ANY(0, NEW_NAMESPACES | CLONE_NEWTIME)}},
    {"makes a child of someone outside the run", REFUSE(EPERM), "clone", {HAS(0, CLONE_PARENT)}},

    {huge_pages, REFUSE(EPERM), "mmap", {HAS(3, MAP_HUGETLB)}},
    {huge_pages, REFUSE(EPERM), "memfd_create", {HAS(1, MFD_HUGETLB)}},

    {"types into a terminal", REFUSE(EPERM), "ioctl", {IS(1, TIOCSTI)}},
    {"pastes into a console", REFUSE(EPERM), "ioctl", {IS(1, TIOCLINUX)}},
    {"loads a line discipline into the kernel", REFUSE(EPERM), "ioctl", {IS(1, TIOCSETD)}},

    {reserves, REFUSE(EOPNOTSUPP), "fallocate", {OUTSIDE(1, GROW_OR_PUNCH)}},
    {reserves, REFUSE(EOPNOTSUPP), "ioctl", {IS(1, SPACE_IOCTL(ALLOCSP))}},
    {reserves, REFUSE(EOPNOTSUPP), "ioctl", {IS(1, SPACE_IOCTL(ALLOCSP64))}},
    {reserves, REFUSE(EOPNOTSUPP), "ioctl", {IS(1, SPACE_IOCTL(RESVSP))}},
    {reserves, REFUSE(EOPNOTSUPP), "ioctl", {IS(1, SPACE_IOCTL(RESVSP64))}},
    {reserves, REFUSE(EOPNOTSUPP), "ioctl", {IS(1, SPACE_IOCTL(ZERO_RANGE))}},

    {protocols, REFUSE(EAFNOSUPPORT), "socketpair", {OUTSIDE(0, BIT(AF_UNIX))}},
    {protocols,
     REFUSE(EAFNOSUPPORT),
     "socket",
     {OUTSIDE(0, BIT(AF_UNIX) | BIT(AF_INET) | BIT(AF_INET6) | BIT(AF_NETLINK))}},
    {protocols, REFUSE(EAFNOSUPPORT), "socket", {IS(0, AF_NETLINK), NONZERO(2)}},
    {protocols, REFUSE(EAFNOSUPPORT), "socket", {OUTSIDE(2, TCP_OR_UDP)}},
    /* Each of these types picks SCTP, DCCP or a packet socket, even with protocol 0. */
    {protocols, REFUSE(EAFNOSUPPORT), "socket", {IS(0, AF_INET), HAS_ANY(1, 0xc)}},
    {protocols, REFUSE(EAFNOSUPPORT), "socket", {IS(0, AF_INET6), HAS_ANY(1, 0xc)}},
    {"attaches TLS and other layers, which loads kernel modules",
     REFUSE(ENOPROTOOPT),
     "setsockopt",
     {IS(1, IPPROTO_TCP), IS(2, TCP_ULP)}},
    {0},
};
