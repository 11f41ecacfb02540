"""At the landlock level /proc shows each process of the run, and no other."""

import shutil

import pytest

from support import hosts

stage = hosts.stage

CHILD = """
import subprocess
child = subprocess.Popen(["sleep", "60"])
def read(path):
    with open(path) as file:
        return file.read()
def from_broker(path):
    return checked(libc.ioctl(os.open(path, os.O_PATH), 0xFB01, 0))
"""


def test_each_process_reads_its_own_files_and_the_others(stage):
    code = f"""{CHILD}
for name in ("stat", "statm", "status", "maps", "limits", "cgroup", "fdinfo/0"):
    attempt(name, read, f"/proc/{{child.pid}}/{{name}}")
    attempt("thread " + name, read, f"/proc/thread-self/{{name}}")
    outcomes["cat " + name] = bool(subprocess.check_output(["cat", "/proc/self/" + name]))
folder = os.open(f"/proc/{{child.pid}}", os.O_RDONLY)
attempt("relative", os.open, "stat", os.O_RDONLY, dir_fd=folder)
outcomes["threads"] = os.listdir(f"/proc/{{child.pid}}/task") == [str(child.pid)]
outcomes["descriptors"] = subprocess.check_output(["ls", "/proc/self/fd"]).count(b"\\n") > 2
outcomes["command"] = read(f"/proc/{{child.pid}}/cmdline")
child.kill()
report()
"""
    inside = stage.probe(code)
    assert inside == stage.control(code)
    assert inside["command"] == "sleep\00060\0"


def test_only_the_runs_processes_are_listed(stage):
    code = f"""{CHILD}
report(listed=sorted(int(name) for name in os.listdir("/proc") if name.isdigit()),
       own=sorted([os.getpid(), child.pid]))
"""
    inside = stage.probe(code)
    assert inside["listed"] == inside["own"]


def test_the_broker_opens_no_other_process_no_memory_and_nothing_to_write(stage):
    with stage.start("sleep", "60") as other:
        code = f"""{CHILD}
for name in ("cmdline", "stat", ".", "fd"):
    attempt("host " + name, from_broker, "/proc/{other.pid}/" + name)
    attempt("init " + name, from_broker, f"/proc/{{os.getppid()}}/{{name}}")
for name in ("mem", "pagemap", "mountinfo", "net/tcp", f"task/{{child.pid}}/mem", "root"):
    attempt(name, from_broker, f"/proc/{{child.pid}}/{{name}}")
attempt("machine", from_broker, "/proc/cmdline")
attempt("write", os.open, f"/proc/{{child.pid}}/mem", os.O_RDWR)
attempt("below", os.open, "mem", os.O_RDWR, dir_fd=from_broker(f"/proc/{{child.pid}}"))
given = from_broker(f"/proc/{{child.pid}}/oom_score_adj")
attempt("again", os.open, f"/proc/self/fd/{{given}}", os.O_WRONLY)
attempt("given", os.write, given, b"1000")
attempt("grow", os.write, from_broker("/proc/self/cgroup"), b"x")
report()
"""
        try:
            inside = stage.probe(code)
        finally:
            other.kill()
    assert (inside.pop("given"), inside.pop("grow")) == ("EBADF", "EBADF")
    # The init can't be dumped, so the kernel may refuse first.
    assert set(inside.values()) == {"ENOENT", "EACCES"}
    assert inside["host cmdline"] == inside["init cmdline"] == "ENOENT"


def test_the_stand_in_for_cgroup_is_one_sealed_file(stage):
    """Or the run could pile up pages that it is not charged for."""
    code = f"""{CHILD}
given = [from_broker("/proc/self/cgroup") for _ in range(3)]
attempt("grow", lambda: os.write(os.open(f"/proc/self/fd/{{given[0]}}", os.O_WRONLY), b"x"))
report(files=len({{os.fstat(fd).st_ino for fd in given}}),
       texts=[os.read(fd, 99).decode() for fd in given])
"""
    assert stage.probe(code) == {"grow": "EPERM", "files": 1, "texts": ["0::/\n"] * 3}


@pytest.mark.lengthy
def test_the_selftest_tries_the_broker(stage):
    probes = ("processes.see_by_broker", "processes.see_by_race", "files.read_by_broker")
    stage.selftest("landlock", *probes)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("ps -e -o comm= | grep -x ps", "ps"),
        ("node -p 'process.memoryUsage().rss > 0'; true", "true"),
    ],
    ids=["ps", "node"],
)
def test_tools_that_read_proc_work(run_either, command, expected):
    if not shutil.which("node" if "node" in command else "ps", path="/usr/bin:/usr/local/bin"):
        pytest.skip("the tool is not installed")
    result = run_either(f"import subprocess; subprocess.run({command!r}, shell=True)")
    assert result.stdout.strip() == expected, result


def test_a_folder_serves_as_a_pidfd_for_the_runs_own_processes(stage):
    with stage.start("sleep", "60") as other:
        code = f"""{CHILD}
send = lambda name, fd, number=0: attempt(name, signal.pidfd_send_signal, fd, number)
folder = os.open(f"/proc/{{child.pid}}", os.O_DIRECTORY)
send("host", os.open("/proc/{other.pid}", os.O_PATH))
send("init", os.open(f"/proc/{{os.getppid()}}", os.O_PATH))
send("file", os.open(f"/proc/{{child.pid}}/stat", os.O_RDONLY))
send("pipe", os.pipe()[0])
send("own", folder, signal.SIGTERM)
outcomes["ended"] = child.wait()
send("gone", folder)
report()
"""
        try:
            inside = stage.probe(code)
        finally:
            other.kill()
    refused = dict.fromkeys(("host", "init", "gone"), "ESRCH")
    assert inside == {**refused, "file": "EBADF", "pipe": "EBADF", "own": "ok", "ended": -15}
