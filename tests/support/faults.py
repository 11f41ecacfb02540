"""Fails the calls that set a sandbox up, one at a time, by way of helpers/tamper.c."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import socket
from pathlib import Path
from textwrap import dedent

from support import hosts

LAST_WALLS = "seccomp landlock_restrict_self capset setsid setresuid pivot_root unshare"
CONFINING = f"""{LAST_WALLS} setns prctl prlimit64 close_range chdir landlock_add_rule sendmsg dup2
    clone pidfd_open socketpair fcntl"""
EVERY_CALL = f"""{CONFINING} landlock_create_ruleset mount umount2 open_tree move_mount
    mount_setattr fsopen fsconfig fsmount setresgid setgroups sethostname mkdir mkdirat chown fchown
    fchdir ioctl socket symlink symlinkat memfd_create signalfd4 pipe2 execve write recvmsg"""

# Beside EPERM, the answers to each call that the code tells apart. 0 is a call that did nothing.
TOLD_APART = {
    "seccomp": "EBUSY EINVAL ENOSYS 0",
    "capset": "0",
    "prctl": "EINVAL",
    "landlock_create_ruleset": "ENOSYS EOPNOTSUPP",
    "landlock_restrict_self": "E2BIG",
    "clone": "EAGAIN ENOMEM EINVAL",
    "unshare": "ENOMEM ENOSPC",
    "mount": "EACCES ENOENT",
    "open_tree": "ENOENT",
    "socketpair": "EMFILE ENFILE",
    "sendmsg": "EPIPE ECONNRESET EAGAIN",
    "recvmsg": "EAGAIN ECONNRESET",
    "execve": "ENOENT",
    "mkdir": "EEXIST",
    "mkdirat": "EEXIST",
    "write": "ENOENT EINVAL",
}

# Tries each wall, and last of all the memory limit.
WITNESS = """
    libc.sched_get_priority_max(4242)  # tells the tamperer that the program has started
    import resource
    canary, port, neighbour = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    descriptors = [fd for fd in range(3, 63) if libc.fcntl(fd, fcntl.F_GETFD) >= 0]
    attempt("read", open, canary)
    attempt("chmod", os.chmod, canary, 0o644)
    attempt("connect", lambda: socket.socket().connect(("127.0.0.1", port)))
    attempt("signal", os.kill, neighbour, 0)
    attempt("base filter", lambda: checked(libc.personality(0xFFFFFFFF)))
    attempt("seal", lambda: checked(libc.setns(-1, 0)))
    attempt("write to the root", os.open, "/proc/self/comm", os.O_WRONLY)
    capabilities = ctypes.create_string_buffer(24)
    libc.capget(ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)), capabilities)
    report(
        descriptors=descriptors,
        capabilities=any(capabilities.raw),
        no_new_privileges=libc.prctl(39, 0, 0, 0, 0),
        own_session=os.getsid(0) == os.getpid(),
        root=0 in (*os.getresuid(), *os.getresgid(), *os.getgroups()),
        limits=[resource.getrlimit(r) for r in (resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE)],
    )
    if len(sys.argv) < 5:
        hog = b"a" * (40 << 20)
        time.sleep(20)
"""
POLICY = {"limits.memory": "32MiB", "limits.open_files": 99, "limits.file_size": "1MiB"}

# Runs the witness once a spare is ready, or the call has failed.
CLIENT = """
import fumehood, json, sys, time
log, policy, code, *args = sys.argv[1:]
deadline = time.monotonic() + 20
with fumehood.Executor(policy=json.loads(policy)) as executor:
    try:
        while "failed" not in open(log).read() and time.monotonic() < deadline:
            if executor.run("pass").isolation.warm:
                break
        print(json.dumps(executor.run(code, args=args).to_dict()))
    except fumehood.FumehoodError as error:
        sys.exit(f"fumehood: {error}")
"""


def install_client(stage):
    package = Path(__file__).resolve().parents[2] / "python" / "fumehood"
    shutil.copytree(package, stage.folder / "fumehood_client" / "fumehood")
    stage.env["PYTHONPATH"] = str(stage.folder / "fumehood_client")
    stage.env["FUMEHOOD_BINARY"] = stage.binary


class Trial:
    def __init__(self, stage, level, warm, port):
        self.stage, self.warm = stage, warm
        self.policy = {"isolation": level, **POLICY}
        self.args = [stage.make_file(stage.make_folder()), port, os.getpid()]
        self.log = stage.folder / "calls"
        if warm:
            install_client(stage)

    def run(self, *tampering):
        tampering = ("-o", str(self.log), *tampering)
        if not self.warm:
            options = [f"--set={key}={value}" for key, value in self.policy.items()]
            return self.stage.fumehood_run(WITNESS, *options, args=self.args, tampering=tampering)
        policy = json.dumps({**self.policy, "validator.mode": "off", "python": hosts.PYTHON})
        code = hosts.PRELUDE + dedent(WITNESS)
        arguments = [self.log, policy, code, *self.args]
        return self.stage.call(hosts.PYTHON, "-c", CLIENT, *arguments, tampering=tampering)


def breaches(report):
    """Which walls the witness got through."""
    held = {
        "descriptors": report["descriptors"] == [],
        "capabilities": not report["capabilities"],
        "no_new_privileges": report["no_new_privileges"] == 1,
        "own_session": report["own_session"],
        "root": not report["root"],
        "limits": report["limits"] == [[99, 99], [1 << 20, 1 << 20]],
        "seal": report["seal"] == "EPERM",
    }
    tried = ("read", "chmod", "connect", "signal", "base filter", "write to the root")
    held |= {name: report[name] != "ok" for name in tried}
    return {name for name, holds in held.items() if not holds}


def judge(done):
    """Returns whether the program started."""
    result = json.loads(done.stdout) if done.stdout else {"stdout": "", "status": "internal_error"}
    if not result["stdout"]:
        assert result["status"] == "internal_error", result
        assert done.returncode != 0 or result["message"]
        return False
    found = breaches(json.loads(result["stdout"]))
    layers = result["isolation"]["layers"]
    if layers["user"]["state"] != "enforced":
        found.discard("root")
    if "landlock" not in layers["filesystem"]["mechanism"].lower():
        found.discard("write to the root")
    assert not found, result
    assert result["limit"] == "memory", result
    return True


def choose(labels):
    """Each label once, but of a loop over one call only the first two turns and the last."""
    by_process = {}
    for label in dict.fromkeys(labels):
        by_process.setdefault(label.split("@")[1], []).append(label)
    for calls in by_process.values():
        for _, group in itertools.groupby(calls, key=lambda label: label.split(":")[0]):
            turns = list(group)
            yield from turns[:2] + turns[2:][-1:]


def errors_for(label):
    names = ["EPERM", *TOLD_APART.get(label.split(":")[0], "").split()]
    return [str(getattr(errno, name, name)) for name in names]


def fail_each(stage, level, calls, *, warm=False):
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        cgroups = stack.enter_context(hosts.own_cgroups(stage))
        trial = Trial(stage, level, warm, server.getsockname()[1])
        control = breaches(stage.control(WITNESS, args=[*trial.args, "no hog"]))
        assert control >= {"read", "chmod", "connect", "base filter", "seal", "limits"}

        # Not in a cold interpreter, whose own start-up takes a failed fcntl() for a closed stream.
        choice = ("-c", calls, *(("-w", "template") if warm else ("-i", "!python")))
        trial.run()  # learns about the interpreter, once
        done = trial.run(*choice)
        assert judge(done), done
        assert json.loads(done.stdout)["isolation"]["warm"] == warm, done
        refusals, labels = 0, trial.log.read_text().split()
        assert labels
        for call in choose(labels):
            if call.startswith("write:") and call.endswith("@0"):
                continue  # the engine writes only to a sandbox that is already built
            for error in errors_for(call):
                print(call, error)  # shown if the test fails
                # The tamperer returns only once every process has ended.
                done = trial.run(*choice, "-f", call, "-e", error)
                refusals += not judge(done)
                assert not os.listdir(stage.temp)
                assert not [path for cgroup in cgroups for path in cgroup.glob("*/")]
        assert refusals or warm  # a template that fails leaves runs to go cold
