/* What each run adds to the base. It is loaded for every spare, so it stays small. */
#include "mapping_size.h"
#include "rules.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { IOPRIO_WHO_PROCESS = 1, SOCKET_TYPE = 0xf, IOCTL_TYPE = 0xff00, IOCTL_TERMINAL = 'T' << 8 };
enum { SET_DELEGATION = 1040 };                    /* F_SETDELEG, since Linux 6.19 */
#define SET_EXTENDED_FLAGS _IOW('X', 32, char[28]) /* FS_IOC_FSSETXATTR */

#define SET_SCHEDULE "sched_setaffinity sched_setattr sched_setparam sched_setscheduler"

static const char starves_init[] = "starves or cripples the init, which is the watchdog";

static const char set_group[] = "leaves a program that runs as its group, unless it is a folder";

const struct rule setgid_rules[] = {
    {set_group, NOTIFY, "chmod fchmod", {HAS(1, S_ISGID)}},
    {set_group, NOTIFY, "fchmodat ?fchmodat2", {HAS(2, S_ISGID)}},
    {0},
};

const struct rule seal_rules[] = {
    {set_group, REFUSE(EPERM), "chmod fchmod", {HAS(1, S_ISGID)}},
    {set_group, REFUSE(EPERM), "fchmodat ?fchmodat2", {HAS(2, S_ISGID)}},
    {"joins another sandbox", REFUSE(EPERM), "setns"},
    {"its flags and mode lie in memory, out of our sight", REFUSE(ENOSYS), "openat2"},
    {"once the broker is gone, a newer listener would answer in its place",
     REFUSE(EPERM),
     "seccomp",
     {HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)}},
    {"stalls whoever opens the file", REFUSE(EINVAL), "fcntl", {IS(1, F_SETLEASE)}},
    {"stalls whoever changes the file or folder", REFUSE(EINVAL), "fcntl", {IS(1, SET_DELEGATION)}},
    {starves_init, REFUSE(EPERM), "prlimit64 " SET_SCHEDULE, {IS(0, 1)}},
    {starves_init, REFUSE(EPERM), "setpriority ioprio_set", {IS(1, 1)}},
    /* The other kinds of target are a process group and a whole user. */
    {starves_init, REFUSE(EPERM), "setpriority", {OUTSIDE(0, BIT(PRIO_PROCESS))}},
    {starves_init, REFUSE(EPERM), "ioprio_set", {OUTSIDE(0, BIT(IOPRIO_WHO_PROCESS))}},
    {0},
};

const struct rule no_memfd_rules[] = {
    {"Landlock lets a memfd be executed", REFUSE(ENOSYS), "memfd_create"},
    {0},
};

static const char unmapped[] = "holds memory that no process is charged for";

const struct rule meter_rules[] = {
    {unmapped, NOTIFY, "memfd_create"},
    {unmapped, NOTIFY, "mmap", {HAS(3, MAP_SHARED | MAP_ANONYMOUS)}},
    {0},
};

const struct rule ration_rules[] = {
    {unmapped, REFUSE(ENOSYS), "memfd_create"},
    {unmapped,
     REFUSE(EPERM),
     "mmap",
     {HAS(3, MAP_SHARED | MAP_ANONYMOUS), ABOVE(1, SYSCALLS_SMALL_MAPPING_BYTES)}},
    {0},
};

/* With either of those. */
const struct rule watched_rules[] = {
    {unmapped, REFUSE(ENOSYS), "msgget semget"},
    {"hides the process from the watchdog",
     REFUSE(EPERM),
     "prctl",
     {IS(0, PR_SET_DUMPABLE), IS(1, 0)}},
    {0},
};

static const char undirtied[] = "takes disk space without dirtying a page";

/* limits/disk_notes.c reads each. */
const struct rule note_rules[] = {
    {undirtied, NOTIFY, "fallocate", {IS(1, 0)}},
    {undirtied, NOTIFY, "link linkat setxattr lsetxattr fsetxattr"},
    {undirtied, NOTIFY, "ioctl", {IS(1, SET_EXTENDED_FLAGS)}},
    {"children that nobody waits for take their counts with them",
     NOTIFY,
     "rt_sigaction",
     {IS(0, SIGCHLD), NONZERO(1)}},
    {0},
};

const struct rule rename_rules[] = {
    {"an unprivileged overlay can't rename a folder of its lower layer", NOTIFY,
     "rename renameat renameat2"},
    {0},
};

/* unused_namespaces.c has the same list. */
const struct rule use_rules[] = {
    {"can leave something in a network or IPC namespace", NOTIFY,
     "socket socketpair shmget semget msgget mq_open"},
    {0},
};

const struct rule direct_rules[] = {
    {"nothing in the run's own network leads to the proxy but its port", NOTIFY, "connect"},
    {0},
};

static const char resolves[] = "a resolver gets a socket that leads to the broker alone";

const struct rule lookup_rules[] = {
    {resolves, NOTIFY, "socket", {IS(0, AF_INET), MASKED(1, SOCKET_TYPE, SOCK_DGRAM)}},
    {resolves, NOTIFY, "socket", {IS(0, AF_INET6), MASKED(1, SOCKET_TYPE, SOCK_DGRAM)}},
    {0},
};

static const char truncates[] = "before ABI 3, Landlock lets any file be truncated";
static const char unchecked[] = "Landlock does not check an open for neither reading nor writing";
static const char datagrams[] = "each datagram names its own destination";
static const char fast_open[] = "connects without connect()";
static const char groups[] = "the host would announce the group's address to its network";
static const char host_objects[] = "these objects are the whole host's, and outlive the run";
static const char neighbours[] = "reaches any process of the same user";

/* broker.c has a handler for each call that notifies. */
const struct rule broker_rules[] = {
    {"Landlock does not cover a file's attributes", NOTIFY,
     "chmod fchmod fchmodat ?fchmodat2 chown lchown fchown fchownat utime utimes futimesat "
     "utimensat getxattr lgetxattr setxattr lsetxattr fsetxattr removexattr lremovexattr "
     "fremovexattr"},
    {truncates, NOTIFY, "truncate"},
    {truncates, NOTIFY, "open", {MASKED(1, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC)}},
    {truncates, NOTIFY, "openat", {MASKED(2, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC)}},
    {unchecked, REFUSE(EACCES), "open", {HAS(1, O_ACCMODE)}},
    {unchecked, REFUSE(EACCES), "openat", {HAS(2, O_ACCMODE)}},
    {"file systems change a file through a read-only descriptor",
     NOTIFY,
     "ioctl",
     {DIFFERS(1, IOCTL_TYPE, IOCTL_TERMINAL)}},
    {"Landlock refuses the far end of a pty", NOTIFY, "ioctl", {IS(1, TIOCGPTPEER)}},
    {"a watch tells the names in any folder", NOTIFY,
     "inotify_init inotify_init1 inotify_add_watch"},
    {"keeps the host out of its own file", NOTIFY, "flock", {HAS(1, LOCK_EX)}},

    {neighbours, NOTIFY,
     "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open pidfd_send_signal"},
    {neighbours, NOTIFY, "prlimit64 " SET_SCHEDULE, {NONZERO(0)}},
    {neighbours, NOTIFY, "setpriority ioprio_set", {NONZERO(1)}},
    {"leaves the process group that dies with the init", NOTIFY, "setsid setpgid"},
    {neighbours, NOTIFY, "fcntl", {IS(1, F_SETOWN)}},
    {neighbours, REFUSE(EPERM), "fcntl", {IS(1, F_SETOWN_EX)}},
    /* The broker refuses the calls that programs begin with, so that the result can name them. */
    {host_objects, NOTIFY, "shmget semget msgget mq_open"},
    {host_objects, REFUSE(ENOSYS),
     "shmat shmctl semop semtimedop semctl msgsnd msgrcv msgctl mq_unlink"},

    {"reaches the host's network and sockets", NOTIFY, "connect bind listen"},
    {datagrams, REFUSE(EACCES), "socket", {DIFFERS(1, SOCKET_TYPE, SOCK_STREAM)}},
    /* Of the types that exist, this leaves SOCK_STREAM and SOCK_SEQPACKET. */
    {datagrams, REFUSE(EACCES), "socketpair", {DIFFERS(1, 0xb, SOCK_STREAM)}},
    {fast_open, REFUSE(EOPNOTSUPP), "sendto sendmmsg", {HAS(3, MSG_FASTOPEN)}},
    {fast_open, REFUSE(EOPNOTSUPP), "sendmsg", {HAS(2, MSG_FASTOPEN)}},
    /* Even a TCP socket can join one. */
    {groups, REFUSE(ENODEV), "setsockopt", {IS(1, IPPROTO_IP), IS(2, IP_ADD_MEMBERSHIP)}},
    {groups, REFUSE(ENODEV), "setsockopt", {IS(1, IPPROTO_IP), IS(2, IP_ADD_SOURCE_MEMBERSHIP)}},
    {groups, REFUSE(ENODEV), "setsockopt", {IS(1, IPPROTO_IP), IS(2, MCAST_JOIN_GROUP)}},
    {groups, REFUSE(ENODEV), "setsockopt", {IS(1, IPPROTO_IP), IS(2, MCAST_JOIN_SOURCE_GROUP)}},
    {groups, REFUSE(ENODEV), "setsockopt", {IS(1, IPPROTO_IPV6), IS(2, IPV6_ADD_MEMBERSHIP)}},
    {groups, REFUSE(ENODEV), "setsockopt", {IS(1, IPPROTO_IPV6), IS(2, MCAST_JOIN_GROUP)}},
    {groups, REFUSE(ENODEV), "setsockopt", {IS(1, IPPROTO_IPV6), IS(2, MCAST_JOIN_SOURCE_GROUP)}},
    {0},
};
