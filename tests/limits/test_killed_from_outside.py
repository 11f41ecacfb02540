"""Nothing of a run is left when every process of fumehood's is killed at once."""

import contextlib
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from support import hosts
from support.service import serve_tenant

# Each child gets away as far as it can, and then says so. None lives longer than a minute.
SCATTER = """
import threading
def forget_parent(): libc.prctl(1, 0, 0, 0, 0)
def daemon():
    os.setsid()
    if os.fork(): os._exit(0)
def outlive_the_leader():
    os.setpgid(0, 0)
    if os.fork(): os._exit(0)
def from_a_thread():
    thread = threading.Thread(target=os.setsid)
    thread.start(); thread.join()
def moved_by_parent():
    if child := os.fork():
        os.setpgid(child, child); os._exit(0)
    while os.getpgrp() != os.getpid(): time.sleep(0.01)
for number in range(signal.SIGRTMAX):
    libc.signal(number + 1, 1) if number + 1 != signal.SIGCHLD else None
for escape in forget_parent, daemon, outlive_the_leader, from_a_thread, moved_by_parent:
    if os.fork() == 0:
        escape()
        os.write(1, b"away\\n")
        os.closerange(0, 1024)
        time.sleep(60)
        os._exit(0)
forget_parent()
time.sleep(60)
"""
ESCAPES = 5
HOSTS = {
    "root": hosts.ROOT,
    "no cgroups": hosts.Host(("no-cgroups", "user")),
    "docker": hosts.Host(("docker", "old-seccomp", "user")),
}


def descendants(pid):
    found = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for task in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, task.read_text().split()):
                found += [child, *descendants(child)]
    return found


def is_the_runs(pid):
    return Path(f"/proc/{pid}/comm").read_text().startswith("python")


@contextlib.contextmanager
def handles(pids):
    """Pidfds of those that still exist. They are killed afterwards."""
    opened = []
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            opened.append(os.pidfd_open(pid))
    try:
        yield opened
    finally:
        send(opened, signal.SIGKILL)
        for pidfd in opened:
            os.close(pidfd)


def send(pidfds, number):
    for pidfd in pidfds:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(pidfd, number)


def ends(pidfd):
    return bool(select.select([pidfd], [], [], 15)[0])


def start(stage, level, code):
    options = ["--python", hosts.PYTHON, "--audit", "off", "--set", "validator.mode=off"]
    command = [stage.binary, "run", *options, "--set", f"isolation={level}"]
    return stage.start(*command, "-c", hosts.PRELUDE + code, stdout=subprocess.PIPE)


def kill_all_but_the_run(engine):
    """Returns whether the run then ended."""
    tree = descendants(engine.pid)
    theirs = []
    for pid in tree:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            theirs += [pid] * is_the_runs(pid)
    with handles(theirs) as run, handles({engine.pid, *tree} - set(theirs)) as ours:
        assert run and len(ours) == 4  # the engine, keeper, builder and init
        send(ours, signal.SIGSTOP)  # so that none cleans up after another
        send(ours, signal.SIGKILL)
        return all(map(ends, run))


@pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)
def test_the_run_dies_too_and_the_next_engine_tidies_up(host, level):
    if level == "namespaces" and "docker" in host.traits:
        pytest.skip("a container has no namespaces level")
    with hosts.staged(host) as stage, hosts.own_cgroups(stage) as cgroups:
        with start(stage, level, SCATTER) as engine:
            assert [engine.stdout.readline() for _ in range(ESCAPES)] == ["away\n"] * ESCAPES
            assert kill_all_but_the_run(engine)
        assert stage.run("time.sleep(0.1)", level=level)["status"] == "ok"
        hosts.wait_until(lambda: not os.listdir(stage.temp))
        hosts.wait_until(lambda: not [path for cgroup in cgroups for path in cgroup.glob("*/")])


@pytest.fixture
def own_server():
    """For a test that kills a builder, which the client's engine shares with the next test."""
    with serve_tenant({"isolation": "landlock", "validator.mode": "off"}, unix=True) as service:
        yield service


@pytest.mark.needs_level("landlock")
def test_a_warm_session_dies_with_its_init_too(own_server):
    own_server.warm_up()
    with own_server.executor().session() as session:
        code = "import subprocess as s; print(s.Popen(['sleep', '60'], start_new_session=True).pid)"
        line = [int(session.run(code).stdout)]
        while Path(f"/proc/{line[-1]}/comm").read_text() != "fumehood\n":
            line.append(int(Path(f"/proc/{line[-1]}/stat").read_text().rsplit(")")[-1].split()[1]))
        # Upwards: the run's processes, its init, the template and the builder.
        assert set(line) <= set(descendants(own_server.process.pid))
        with handles(line[:-3]) as run, handles(line[-3:-2]) as init, handles(line[-1:]) as builder:
            send(builder, signal.SIGSTOP)
            send(init, signal.SIGKILL)
            assert run and all(map(ends, run))


@pytest.mark.needs_level("landlock")
def test_a_run_cannot_tie_a_stranger_to_its_fate():
    with hosts.staged(hosts.ORDINARY) as stage:
        with stage.start("sleep", "60", start_new_session=True) as stranger:
            try:
                code = "attempt('group', os.setpgid, int(sys.argv[1]), 0); report()"
                assert stage.probe(code, args=[stranger.pid]) == {"group": "ESRCH"}
            finally:
                stranger.terminate()
        assert stranger.returncode == -signal.SIGTERM


@pytest.mark.needs_level("landlock")
def test_groups_are_bounded_only_while_they_last():
    code = """
        def found(wait):
            if not (child := os.fork()):
                time.sleep(wait); os._exit(0)
            return child
        def lasting():
            for _ in range(60): os.setpgid(found(20), 0)
        def passing():
            for _ in range(60):
                os.setpgid(child := found(20), 0); os.kill(child, 9); os.waitpid(child, 0)
        attempt("passing", passing); attempt("lasting", lasting); report(); os._exit(0)
    """
    with hosts.staged(hosts.ORDINARY) as stage:
        stage.binary, binary = str(stage.folder / "few-descriptors"), stage.binary
        Path(stage.binary).write_text(f'#!/bin/sh\nulimit -n 160; exec {binary} "$@"\n')
        os.chmod(stage.binary, 0o755)
        report = stage.probe(code, "--set", "limits.processes=100")
        assert report == {"passing": "ok", "lasting": "EAGAIN"}


def test_only_a_dead_engines_cgroups_are_emptied(level):
    dead = subprocess.Popen(["true"])
    dead.wait()
    prefix = f"fumehood-{os.stat('/proc/self/ns/pid').st_ino:x}"
    names = [f"{prefix}-{dead.pid}-0-1", f"{prefix}-{os.getpid()}-0-1", f"fumehood-1-{dead.pid}-0"]
    with hosts.staged(hosts.ROOT) as stage, hosts.own_cgroups(stage) as cgroups:
        if not cgroups:
            pytest.skip("there is no writable cgroup v1 here")
        sleepers = [subprocess.Popen(["sleep", "60"]) for _ in names]
        try:
            for name, sleeper in zip(names, sleepers, strict=True):
                (cgroups[0] / name).mkdir()
                (cgroups[0] / name / "cgroup.procs").write_text(str(sleeper.pid))
            assert stage.run("time.sleep(0.2)", level=level)["status"] == "ok"
            assert sleepers[0].wait(15) == -signal.SIGKILL
            assert [sleeper.poll() for sleeper in sleepers[1:]] == [None, None]
        finally:
            for sleeper in sleepers:
                sleeper.kill()
                sleeper.wait()
