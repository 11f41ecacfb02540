"""Evaluates the compiled seccomp filters, with call numbers from the kernel's own headers.

FUMEHOOD_FILTER_BUILD and FUMEHOOD_FILTER_CC name a cross-compiled build and its compiler.
"""

import errno
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FUMEHOOD_FILTER_BUILD", Path(os.environ["FUMEHOOD_BINARY"]).parent))
COMPILER = os.environ.get("FUMEHOOD_FILTER_CC", "cc")
AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7, "i386": 0x40000003, "arm": 0x40000028}
ALLOW, NOTIFY, KILL, ERRNO = 0x7FFF0000, 0x7FC00000, 0x80000000, 0x50000
RUN = ("BASE", "SEAL")
METERED = (*RUN, "METER")
RATIONED = (*RUN, "RATION")
BROKERED = (*RUN, "BROKER")
NOTED = (*RUN, "NOTE")
LOOKING_UP = (*BROKERED, "LOOKUP")
SETGID = (*RUN, "SETGID")
HEADERS = """fcntl.h sched.h signal.h sys/syscall.h sys/socket.h sys/ioctl.h sys/mman.h sys/stat.h
    sys/prctl.h sys/file.h sys/resource.h netinet/in.h linux/fs.h linux/seccomp.h""".split()
UPPER_HALF = 1 << 32

# Each row is the parts that are loaded, a call as C would spell it, and the answer. A refusal is
# followed by the nearest call that is allowed.
CASES = [
    (RUN, "read()", ALLOW),
    (LOOKING_UP, "socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK)", NOTIFY),
    (LOOKING_UP, "socket(AF_INET6, SOCK_DGRAM)", NOTIFY),
    (LOOKING_UP, "socket(AF_UNIX, SOCK_DGRAM)", "EACCES"),
    (LOOKING_UP, "socket(AF_INET, SOCK_STREAM)", ALLOW),
    ((*RUN, "DIRECT"), "connect()", NOTIFY),
    (RUN, "connect()", ALLOW),
    (("BRIDGE",), "connect()", "EPERM"),
    (("BRIDGE",), "recvmsg()", ALLOW),
    (RUN, "clone3()", "ENOSYS"),
    (RUN, "name_to_handle_at()", "ENOSYS"),
    *[
        (("BASE",), f"{name}()", "EPERM")
        for name in """io_uring_setup bpf add_key keyctl request_key ptrace userfaultfd mount chroot
        perf_event_open process_vm_readv process_vm_writev pidfd_getfd open_by_handle_at fsopen
        init_module kexec_load reboot syslog personality vmsplice""".split()
    ],
    *[
        (RUN, f"{name}(CLONE_NEW{kind})", "EPERM")
        for name in ("clone", "unshare")
        for kind in ("USER", "NS", "PID", "NET", "IPC", "UTS", "CGROUP")
    ],
    (RUN, "clone(CLONE_PARENT | 17)", "EPERM"),
    (RUN, "clone(CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FILES)", ALLOW),
    (RUN, "unshare(CLONE_FILES)", ALLOW),
    (("BASE",), "setns()", ALLOW),
    (RUN, "setns()", "EPERM"),
    (("BASE",), "openat2()", ALLOW),
    (RUN, "openat2()", "ENOSYS"),
    (RUN, "fchmod(3, 04755)", "EPERM"),
    (RUN, "fchmodat(3, 0, 02755)", "EPERM"),
    (RUN, "fchmodat(3, 0, 01777)", ALLOW),
    (RUN, "fchmod(3, 02755)", "EPERM"),
    (SETGID, "fchmod(3, 02755)", NOTIFY),
    (SETGID, "fchmodat(3, 0, 02755)", NOTIFY),
    (SETGID, "fchmodat(3, 0, 06755)", "EPERM"),
    (SETGID, "fchmodat(3, 0, 0755)", ALLOW),
    (SETGID, "mknodat(3, 0, S_IFREG | 02755)", "EPERM"),
    (SETGID, "openat(3, 0, O_CREAT | O_WRONLY, 02755)", "EPERM"),
    (RUN, "mknodat(3, 0, S_IFREG | 04755)", "EPERM"),
    (RUN, "mknodat(3, 0, S_IFIFO | 0644)", ALLOW),
    (RUN, "openat(3, 0, O_CREAT | O_WRONLY, 04755)", "EPERM"),
    (RUN, "openat(3, 0, O_TMPFILE | O_WRONLY, 02755)", "EPERM"),
    (RUN, "openat(3, 0, O_CREAT | O_WRONLY, 0755)", ALLOW),
    (RUN, "openat(3, 0, O_DIRECTORY, 06000)", ALLOW),
    *[(RUN, f"{name}()", "EINVAL") for name in ("splice", "tee", "sendfile")],
    (RUN, "copy_file_range()", ALLOW),
    (RUN, "fallocate(3, FALLOC_FL_KEEP_SIZE)", "EOPNOTSUPP"),
    (RUN, "fallocate(3, FALLOC_FL_KEEP_SIZE | FALLOC_FL_ZERO_RANGE)", "EOPNOTSUPP"),
    (RUN, "fallocate(3, FALLOC_FL_INSERT_RANGE)", "EOPNOTSUPP"),
    (RUN, "fallocate(3, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE)", ALLOW),
    (RUN, "fallocate(3, 0)", ALLOW),
    *[(RUN, f"ioctl(3, 0x40305800 + {n})", "EOPNOTSUPP") for n in (10, 36, 40, 42, 57)],
    (RUN, "ioctl(3, 0x40305800 + 43)", ALLOW),  # FS_IOC_UNRESVSP64
    (RUN, "ioctl(0, TIOCSTI)", "EPERM"),
    (RUN, f"ioctl(0, TIOCSTI + {UPPER_HALF})", "EPERM"),
    (RUN, "ioctl(0, TIOCLINUX)", "EPERM"),
    (RUN, "ioctl(0, TCGETS)", ALLOW),
    *[(RUN, f"socket(AF_{f}, SOCK_STREAM)", "EAFNOSUPPORT") for f in ("VSOCK", "ALG", "PACKET")],
    (RUN, f"socket(AF_VSOCK + {UPPER_HALF}, SOCK_STREAM)", "EAFNOSUPPORT"),
    (RUN, "socket(AF_INET, SOCK_STREAM, IPPROTO_SCTP)", "EAFNOSUPPORT"),
    (RUN, "socket(AF_INET6, SOCK_DCCP)", "EAFNOSUPPORT"),
    (RUN, "socket(AF_NETLINK, SOCK_RAW, 6)", "EAFNOSUPPORT"),
    (RUN, "socket(AF_NETLINK, SOCK_RAW, 0)", ALLOW),
    (RUN, "socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, IPPROTO_UDP)", ALLOW),
    (RUN, "socketpair(AF_TIPC, SOCK_STREAM)", "EAFNOSUPPORT"),
    (RUN, "socketpair(AF_UNIX, SOCK_DGRAM)", ALLOW),
    (RUN, "seccomp(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)", "EPERM"),
    (RUN, "seccomp(1, 0)", ALLOW),
    (RUN, "prlimit64(1)", "EPERM"),
    (RUN, f"sched_setaffinity(1 + {UPPER_HALF})", "EPERM"),
    (RUN, "prlimit64(2)", ALLOW),
    (RUN, "setpriority(PRIO_PROCESS, 1)", "EPERM"),
    (RUN, "setpriority(PRIO_USER, 0)", "EPERM"),
    (RUN, "setpriority(PRIO_PROCESS, 0)", ALLOW),
    (RUN, "memfd_create()", ALLOW),
    (METERED, "memfd_create()", NOTIFY),
    ((*METERED, "NO_MEMFD"), "memfd_create()", "ENOSYS"),
    (METERED, "mmap(0, 1, 3, MAP_SHARED | MAP_ANONYMOUS)", NOTIFY),
    (METERED, "mmap(0, 1, 3, MAP_SHARED_VALIDATE | MAP_ANONYMOUS)", NOTIFY),
    (METERED, "mmap(0, 1, 3, MAP_PRIVATE | MAP_ANONYMOUS)", ALLOW),
    (METERED, "prctl(PR_SET_DUMPABLE, 0)", "EPERM"),
    (METERED, "prctl(PR_SET_NAME, 0)", ALLOW),
    (RATIONED, "memfd_create()", "ENOSYS"),
    (RATIONED, "mmap(0, 4 << 20, 3, MAP_SHARED | MAP_ANONYMOUS)", ALLOW),
    (RATIONED, "mmap(0, (4 << 20) + 1, 3, MAP_SHARED | MAP_ANONYMOUS)", "EPERM"),
    (RATIONED, "mmap(0, 1UL << 32, 3, MAP_SHARED_VALIDATE | MAP_ANONYMOUS)", "EPERM"),
    (RATIONED, "mmap(0, 1UL << 32, 3, MAP_PRIVATE | MAP_ANONYMOUS)", ALLOW),
    (RATIONED, "prctl(PR_SET_DUMPABLE, 0)", "EPERM"),
    *[(NOTED, f"{name}()", NOTIFY) for name in ("linkat", "setxattr", "lsetxattr", "fsetxattr")],
    (NOTED, f"fallocate(3, {UPPER_HALF})", "EOPNOTSUPP"),
    (NOTED, "fallocate(3, 0)", NOTIFY),
    (NOTED, "ioctl(3, FS_IOC_FSSETXATTR)", NOTIFY),
    (NOTED, f"rt_sigaction(SIGCHLD + {UPPER_HALF}, {UPPER_HALF})", NOTIFY),
    (NOTED, "rt_sigaction(SIGCHLD, 0)", ALLOW),
    (NOTED, "rt_sigaction(SIGINT, 1)", ALLOW),
    (BROKERED, "setsid()", NOTIFY),
    (BROKERED, "setpgid(0, 0)", NOTIFY),
    (BROKERED, "fchmodat(3, 0, 04755)", "EPERM"),
    (BROKERED, "fchmodat(3, 0, 0755)", NOTIFY),
    (BROKERED, "openat(3, 0, O_RDONLY | O_TRUNC)", NOTIFY),
    (BROKERED, "openat(3, 0, O_ACCMODE)", "EACCES"),
    (BROKERED, "openat(3, 0, O_WRONLY | O_TRUNC)", ALLOW),
    (BROKERED, "ioctl(3, FS_IOC_SETFLAGS)", NOTIFY),
    (BROKERED, "ioctl(3, FIOSETOWN)", NOTIFY),
    (BROKERED, "ioctl(3, FIONREAD)", ALLOW),
    (BROKERED, f"fcntl(3, F_SETOWN + {UPPER_HALF})", NOTIFY),
    (BROKERED, "fcntl(3, F_SETOWN_EX)", "EPERM"),
    (BROKERED, "fcntl(3, F_SETLEASE)", "EINVAL"),
    (RUN, "fcntl(3, 1040)", "EINVAL"),  # F_SETDELEG
    (BROKERED, "fcntl(3, F_SETFL)", ALLOW),
    (BROKERED, "prlimit64(2)", NOTIFY),
    (BROKERED, "prlimit64(0)", ALLOW),
    (BROKERED, "shmget()", NOTIFY),
    (BROKERED, "shmat()", "ENOSYS"),
    (BROKERED, "socket(AF_INET, SOCK_DGRAM)", "EACCES"),
    (BROKERED, "socket(AF_NETLINK, SOCK_RAW)", "EACCES"),
    (BROKERED, "socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK)", ALLOW),
    (BROKERED, "socketpair(AF_UNIX, SOCK_DGRAM)", "EACCES"),
    (BROKERED, "socketpair(AF_UNIX, SOCK_RAW)", "EACCES"),
    (BROKERED, "socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC)", ALLOW),
    (BROKERED, "sendto(3, 0, 0, MSG_FASTOPEN)", "EOPNOTSUPP"),
    (BROKERED, "sendmsg(3, 0, MSG_FASTOPEN)", "EOPNOTSUPP"),
    (BROKERED, "sendmmsg(3, 0, 0, MSG_FASTOPEN)", "EOPNOTSUPP"),
    (BROKERED, "sendto(3, 0, 0, MSG_NOSIGNAL)", ALLOW),
    # Each way to join a multicast group, in IPv4 and IPv6.
    *((BROKERED, f"setsockopt(3, 0, {option})", "ENODEV") for option in (35, 39, 42, 46)),
    *((BROKERED, f"setsockopt(3, 41, {option})", "ENODEV") for option in (20, 42, 46)),
    (BROKERED, "setsockopt(3, 6, 42)", ALLOW),
]


def compile_c(source, *options):
    command = [COMPILER, "-D_GNU_SOURCE", f"-I{ROOT}/src", *options, "-x", "c", "-o", "-", "-"]
    return subprocess.run(command, input=source, text=True, capture_output=True, check=True).stdout


def constants(expressions):
    """Their values for the target, read from its compiler's output, since we can't run its code."""
    includes = "".join(f"#include <{header}>\n" for header in HEADERS)
    offset = 1 << 40  # a zero would be laid out differently
    values = ", ".join(f"{offset} + ({expression})" for expression in expressions)
    assembly = compile_c(f"{includes}long values[] = {{{values}}};", "-S")
    return [int(value) - offset for value in re.findall(r"\.(?:quad|xword)\s+(\d+)", assembly)]


class Filters:
    def __init__(self, text):
        self.architecture = re.search(r"for (\w+)\. \*/", text)[1]
        rows = re.findall(r"\{(\w+), (\d+), (\d+), (\w+)\}", text)
        code = [tuple(int(field, 0) for field in row) for row in rows]
        self.pieces = []
        for names, length in re.findall(r"\{(SYSCALLS_[\w |]+), (\d+)\}", text):
            self.pieces.append((set(re.findall(r"SYSCALLS_(\w+)", names)), code[: int(length)]))
            code = code[int(length) :]
        assert not code

    def answer(self, parts, number, args=(), architecture=None):
        code = [step for names, piece in self.pieces if names & set(parts) for step in piece]
        code.append((0x06, 0, 0, ALLOW))
        data = [number, AUDIT_ARCH[architecture or self.architecture], 0, 0]
        for arg in [*args, 0, 0, 0, 0, 0, 0]:
            data += [arg & 0xFFFFFFFF, arg >> 32 & 0xFFFFFFFF]
        at = value = 0
        while code[at][0] != 0x06:
            operation, if_true, if_false, k = code[at]
            at += 1
            if operation == 0x20:
                value = data[k // 4]
            elif operation == 0x54:
                value &= k
            elif operation == 0x05:
                at += k
            else:
                holds = {0x15: value == k, 0x25: value > k, 0x35: value >= k, 0x45: value & k}[
                    operation
                ]
                at += if_true if holds else if_false
        return code[at][3]


@pytest.fixture(scope="module")
def filters():
    return Filters((BUILD / "generated" / "filters.inc").read_text())


@pytest.fixture(scope="module")
def numbers():
    macros = compile_c("#include <sys/syscall.h>\n", "-E", "-dM")
    names = re.findall(r"#define SYS_(\w+) ", macros)
    return {"fchmodat2": 452} | dict(zip(names, constants(f"SYS_{n}" for n in names), strict=True))


def test_the_filter_is_for_the_compilers_architecture(filters):
    machine = subprocess.run([COMPILER, "-dumpmachine"], capture_output=True, text=True).stdout
    assert machine.startswith(filters.architecture)


def test_each_call_gets_its_answer(filters, numbers):
    calls = [re.fullmatch(r"(\w+)\((.*)\)", call).groups() for _, call, _ in CASES]
    expressions = sorted({arg for _, args in calls for arg in args.split(", ") if arg})
    values = dict(zip(expressions, constants(expressions), strict=True))
    wrong = []
    for (parts, call, expected), (name, args) in zip(CASES, calls, strict=True):
        got = filters.answer(parts, numbers[name], [values[a] for a in args.split(", ") if a])
        if got != (ERRNO | getattr(errno, expected) if isinstance(expected, str) else expected):
            wrong.append((parts, call, hex(got)))
    assert not wrong


def test_no_call_sets_a_set_id_bit(filters, numbers):
    """With every argument's bits set, wherever the call keeps its mode."""
    names = {"chmod", "fchmod", "fchmodat", "fchmodat2", "creat", "mknod", "mknodat", "open"}
    for name in names & numbers.keys():
        for parts in RUN, SETGID:
            assert filters.answer(parts, numbers[name], [-1] * 6) & ~0xFFFF == ERRNO, name


def test_unknown_calls_get_enosys(filters, numbers):
    newer = {453, 462}  # map_shadow_stack and mseal, where libseccomp knows them
    for number in set(range(1024)) - set(numbers.values()) - newer:
        assert filters.answer(RUN, number) == ERRNO | errno.ENOSYS, number


def test_only_a_foreign_abi_kills(filters):
    for architecture in AUDIT_ARCH.keys() - {filters.architecture}:
        assert filters.answer(RUN, 1, architecture=architecture) == KILL
    if filters.architecture == "x86_64":
        assert filters.answer(RUN, 0x40000001) == KILL  # x32
    everything = (*BROKERED, "METER", "NO_MEMFD")
    for args in ([0] * 6, [-1] * 6):
        assert KILL not in {filters.answer(everything, number, args) for number in range(512)}


def test_the_broker_has_a_handler_for_exactly_what_it_is_sent(filters, numbers):
    source = compile_c('#include "sandbox/broker/broker.c"\n', "-E", "-P")
    table = source[source.index("handlers[] =") :].split("};")[0]
    handled = {int(number) for number in re.findall(r"^\s*\{\s*(\d+)\s*,", table, re.MULTILINE)}
    probes = [[value] * 6 for value in (-1, *constants(["O_TRUNC", "F_SETOWN"]))]
    probes += [[0, 2], [1, 2]]  # setpriority() and ioprio_set(), of one process
    probes += [[0, 0, 0, *constants(["MAP_SHARED | MAP_ANONYMOUS"])]]
    probes += [constants(["AF_INET", "SOCK_DGRAM"])]
    sent = {
        number
        for number in range(512)
        for args in probes
        for parts in (BROKERED, LOOKING_UP, (*BROKERED, "METER"), (*RUN, "RENAME"))
        if filters.answer(parts, number, args) == NOTIFY
    }
    assert sent | {numbers["fchmodat2"]} == handled
