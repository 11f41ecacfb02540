"""At the landlock level, calls that name a process work within the run, and reach no other."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import hosts

stage = hosts.stage

# Aims at the process that argv names, or at a child. SIGURG does nothing unless it is caught.
REACH = """
    import platform, resource
    numbers = {"x86_64": (200, 251, 314), "aarch64": (130, 30, 274)}
    TKILL, IOPRIO_SET, SCHED_SETATTR = numbers[platform.machine()]
    if len(sys.argv) > 1:
        pid = int(sys.argv[1])
    elif (pid := os.fork()) == 0:
        time.sleep(30)
        os._exit(0)
    else:
        os.setpgid(pid, pid)
    attempt("kill", os.kill, pid, signal.SIGURG)
    attempt("killpg", os.killpg, pid, signal.SIGURG)
    attempt("tkill", lambda: checked(libc.syscall(TKILL, pid, signal.SIGURG)))
    attempt("tgkill", lambda: checked(libc.tgkill(pid, pid, signal.SIGURG)))
    attempt("sigqueue", lambda: checked(libc.sigqueue(pid, signal.SIGURG, None)))
    attempt("pidfd", lambda: signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGURG))
    attempt("read limit", resource.prlimit, pid, resource.RLIMIT_NOFILE)
    attempt("prlimit", resource.prlimit, pid, resource.RLIMIT_NOFILE, (77, 77))
    attempt("setpriority", os.setpriority, os.PRIO_PROCESS, pid, 19)
    attempt("affinity", os.sched_setaffinity, pid, [min(os.sched_getaffinity(0))])
    attempt("setparam", os.sched_setparam, pid, os.sched_param(0))
    attributes = struct.pack("IIQi28x", 48, 0, 0, 19)
    attempt("setattr", lambda: checked(libc.syscall(SCHED_SETATTR, pid, attributes, 0)))
    attempt("scheduler", os.sched_setscheduler, pid, os.SCHED_BATCH, os.sched_param(0))
    attempt("ioprio", lambda: checked(libc.syscall(IOPRIO_SET, 1, pid, 3 << 13)))
    if len(sys.argv) == 1:
        outcomes["effect"] = [
            resource.prlimit(pid, resource.RLIMIT_NOFILE),
            os.getpriority(os.PRIO_PROCESS, pid),
            os.sched_getscheduler(pid),
            len(os.sched_getaffinity(pid)),
        ]
        os.kill(pid, signal.SIGKILL)
        outcomes["status"] = os.waitpid(pid, 0)[1]
    report()
"""


class Neighbour:
    """A process of the same user, in a session of its own. It leaves SIGURG pending."""

    def __init__(self, stage):
        code = """if True:
            import os, signal, sys
            os.setsid()
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
            print(os.getpid(), flush=True)
            sys.stdin.read()"""
        self.process = stage.start(
            hosts.PYTHON, "-c", code, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.pid = int(self.process.stdout.readline())

    def state(self):
        status = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        pending = [line for line in status if line.startswith(("SigPnd", "ShdPnd"))]
        limits = Path(f"/proc/{self.pid}/limits").read_text()
        return pending, limits, os.getpriority(os.PRIO_PROCESS, self.pid)


@pytest.fixture
def neighbour(stage):
    made = Neighbour(stage)
    yield made
    made.process.communicate()


def test_each_call_works_on_a_child(stage):
    inside = stage.probe(REACH)
    assert inside.pop("effect") == [[77, 77], 19, os.SCHED_BATCH, 1]
    assert inside.pop("status") == signal.SIGKILL
    assert set(inside.values()) == {"ok"}, inside


def test_no_call_finds_a_neighbour(stage, neighbour):
    before = neighbour.state()
    assert set(stage.probe(REACH, args=[neighbour.pid]).values()) == {"ESRCH"}
    assert neighbour.state() == before
    assert set(stage.control(REACH, args=[neighbour.pid]).values()) == {"ok"}
    assert neighbour.state() != before


def test_no_descriptor_signals_a_neighbour(stage, neighbour):
    code = f"""
        pid = {neighbour.pid}
        ours, theirs = socket.socketpair()
        attempt("owner", fcntl.fcntl, ours, fcntl.F_SETOWN, pid)
        attempt("group owner", fcntl.fcntl, ours, fcntl.F_SETOWN, -pid)
        attempt("F_SETOWN_EX", fcntl.fcntl, ours, 15, struct.pack("ii", 1, pid))
        attempt("FIOSETOWN", fcntl.ioctl, ours, 0x8901, struct.pack("i", pid))
        attempt("SIOCSPGRP", fcntl.ioctl, ours, 0x8902, struct.pack("i", pid))
        fcntl.fcntl(ours, fcntl.F_SETOWN, os.getpid())
        report()
    """
    assert "ok" not in stage.probe(code).values()
    assert set(stage.control(code).values()) == {"ok"}


def test_the_init_is_out_of_reach(stage):
    code = """
        import resource
        init = os.getppid()
        attempt("signal", os.kill, init, 0)
        attempt("limits", resource.prlimit, init, resource.RLIMIT_NOFILE)
        if os.fork() == 0:  # a session's leader could join no group anyway
            attempt("join its group", os.setpgid, 0, os.getpgid(init))
            report()
            os._exit(0)
        os.wait()
    """
    assert stage.probe(code) == {"signal": "ESRCH", "limits": "ESRCH", "join its group": "EPERM"}


def test_a_pidfd_from_a_socket_is_no_way_round(stage):
    """A socket that the broker made has the init for its peer."""
    code = """
        server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        server.bind("socket")
        server.listen()
        client.connect("socket")
        SO_PEERPIDFD = 77
        peer = lambda: client.getsockopt(socket.SOL_SOCKET, SO_PEERPIDFD)
        attempt("", lambda: signal.pidfd_send_signal(peer(), 0))
        report()
    """
    if stage.control(code) != {"": "ok"}:
        pytest.skip("sockets give pidfds only since Linux 6.5")
    assert stage.probe(code) == {"": "ESRCH"}


def test_signals_to_itself_arrive_once_and_at_once(stage):
    code = """
        import threading
        seen = []
        signal.signal(signal.SIGUSR1, lambda *_: seen.append(1))
        counts = []
        for send in (
            lambda: os.kill(os.getpid(), signal.SIGUSR1),
            lambda: os.kill(0, signal.SIGUSR1),
            lambda: os.killpg(os.getpgrp(), signal.SIGUSR1),
            lambda: signal.raise_signal(signal.SIGUSR1),
            lambda: signal.pthread_kill(threading.get_ident(), signal.SIGUSR1),
        ):
            send()
            for _ in range(2):  # Python runs a handler between instructions
                pass
            counts.append(len(seen))
        report(counts=counts)
    """
    assert stage.probe(code) == {"counts": [1, 2, 3, 4, 5]}


def test_a_shell_kills_many_children_while_they_die(stage):
    script = 'for i in $(seq 30); do sleep 30 & all="$all $!"; done; kill $all && wait; echo $?'
    code = f"import subprocess; report(out=subprocess.getoutput({script!r}))"
    assert stage.probe(code) == {"out": "0"}


def test_a_process_that_keeps_changing_its_pid_ends_with_the_run(stage):
    """It holds a FIFO open, so the end of that file tells that its last generation has gone."""
    work = stage.make_folder()
    os.mkfifo(work / "alive")
    alive = os.open(stage.give(work / "alive"), os.O_RDONLY | os.O_NONBLOCK)
    code = """
        deadline, alive = time.monotonic() + 20, os.open("alive", os.O_WRONLY)
        started, tell = os.pipe()
        if os.fork() == 0:
            for generation in range(100000):
                if time.monotonic() > deadline:
                    break
                if libc.fork():
                    os._exit(0)
                libc.setsid()
                if generation == 5:
                    os.write(tell, b"a")
            os.write(alive, b"outlived")
            os._exit(0)
        os.read(started, 1)
        report()
    """
    try:
        stage.probe(code, "--work-dir", work)
        os.set_blocking(alive, True)
        assert os.read(alive, 99) == b""
        stage.control(code.replace("100000", "20").replace('"alive"', f'"{work}/alive"'))
        assert os.read(alive, 99) == b"outlived"
    finally:
        os.close(alive)


def test_the_hosts_ipc_objects_are_closed(stage):
    code = f"""
        name = b"/{stage.folder.name}"
        attempt("shm", lambda: libc.shmctl(checked(libc.shmget(0, 1, 0o600)), 0, None))
        attempt("sem", lambda: libc.semctl(checked(libc.semget(0, 1, 0o600)), 0, 0))
        attempt("msg", lambda: libc.msgctl(checked(libc.msgget(0, 0o600)), 0, None))
        attempt("mq", lambda: checked(libc.mq_open(name, os.O_CREAT, 0o600, None)))
        libc.mq_unlink(name)
        report()
    """
    assert set(stage.probe(code).values()) == {"ENOSYS"}
    assert set(stage.control(code).values()) == {"ok"}


def test_a_process_can_found_a_group_while_its_parent_ends(make_executor):
    """Nothing waits for the orphans, so the limit has room for all of them."""
    result = make_executor({"limits.processes": 2000}).run(
        """
import os
ours, theirs = os.pipe()
is_first = all([os.fork(), os.fork()])
for _ in range(400):
    if not (parent := os.fork()):
        if not os.fork():
            try:
                os.setpgid(0, 0)
            except OSError:
                os.write(theirs, b"x")
        os._exit(0)
    os.waitpid(parent, 0)
os.close(theirs)
if is_first:
    print(len(os.read(ours, 1600)))
""",
        timeout=120,
    )
    assert result.stdout == "0\n", result
