"""SIGKILL for each kind of process that a server has, at random, under mixed load."""

import ctypes
import itertools
import os
import random
import re
import signal
import ssl
import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

import fumehood
from bench import mix
from support.service import Service, descendants, reserve_port, wait_for

PR_SET_CHILD_SUBREAPER = 36
IS_DRILL = "CHAOS_KILLS" in os.environ
KILLS = int(os.environ.get("CHAOS_KILLS", 7))
ROLES = ["server", "template", "proxy", "session", "tls", "spare"]
# A drill has the machine to itself. Among other suites, only a hang can be told from a delay.
ANSWER_S = 2 if IS_DRILL else 20
CALLS_A_PIECE = 10
PROGRAMS = [
    ("python", "open('{mark}', 'a').write('x'); print({number})"),
    ("python", "import time; open('{mark}', 'a').write('x'); time.sleep(0.05); print({number})"),
    ("sh", "printf x >> {mark}; sleep 5 & echo {number}"),
]


@pytest.fixture
def adopting():
    """Orphans become our children, so whatever outlives a server can be found."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    yield
    prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def survivors():
    for pid in descendants(os.getpid()):
        with suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)
    return descendants(os.getpid())


def cgroups_of(servers):
    names = (name for _, folders, _ in os.walk("/sys/fs/cgroup") for name in folders)
    return [n for n in names if n.startswith("fumehood-") and n.split("-")[2] in servers]


def status_of(pid):
    """The fields of its stat file that follow its name."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def descends_from(pid, ancestor):
    while pid > 1 and pid != ancestor:
        pid = int(status_of(pid)[1])
    return pid == ancestor


def roles(server):
    """A spare is a fork of its template: it has the same command line, and is younger."""
    forks, found = [], {"helper": [], "proxy": [], "tls": [], "session": []}
    for pid in descendants(server):
        with suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
            if b"template" in words:
                forks.append((int(status_of(pid)[19]), pid))
            elif words[0].startswith(b"fumehood"):
                found["helper"].append(pid)
                found.get(words[0].decode().removeprefix("fumehood-"), []).append(pid)
            if Path(f"/proc/{pid}/comm").read_text().strip() == mix.SESSION_NAME:
                supervisor = int(status_of(pid)[1])
                found["session"] += [supervisor, *descendants(supervisor)]
    pids = [pid for _, pid in sorted(forks)]
    return {"template": pids[:1], "spare": pids[1:], **found}


def kill_one(server, role, dice):
    """Through a descriptor, so that it can't hit a stranger who has got the same pid."""
    pids = roles(server)[role]
    with suppress(ProcessLookupError, FileNotFoundError, IndexError):
        pid = dice.choice(pids)
        with open(os.pidfd_open(pid)) as handle:
            if pid != server and descends_from(pid, server):
                signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
                return True
    return False


class Load:
    def __init__(self, service, marks):
        self.service, self.marks = service, marks
        self.numbers, self.stop = itertools.count(), threading.Event()
        self.results, self.errors, self.slowest_s = {}, {}, 0.0
        self.failures = None

    def client(self):
        executor = self.service.executor()
        while not self.stop.is_set():
            number = next(self.numbers)
            language, text = PROGRAMS[number % len(PROGRAMS)]
            code = text.format(mark=self.marks / str(number), number=number)
            began = time.monotonic()
            try:
                self.results[number] = executor.run(code, language, agent_id=str(number))
            except (fumehood.UnavailableError, fumehood.ConnectionLostError) as error:
                self.errors[number] = error
            self.slowest_s = max(self.slowest_s, time.monotonic() - began)
            time.sleep(0.02)  # or no spare would ever be left waiting, to be killed

    def revive_templates(self):
        """One that was killed as it started counts as broken, and is not tried again for a time."""
        failures = self.service.process.pid, self.service.log.count("did not start")
        if failures[1] and failures != self.failures:
            self.failures = failures
            self.service.reload()

    def await_warm_run(self):
        first = next(self.numbers)

        def is_back():
            self.revive_templates()
            latest = [result for n, result in list(self.results.items()) if n > first]
            return any(result.ok and result.isolation.warm for result in latest)

        wait_for(is_back, "warm runs to come back")


class MixedLoad:
    def __init__(self, work, stop):
        self.work, self.stop = work, stop
        self.numbers, self.outcomes, self.slowest_s = itertools.count(), [], 0.0

    def attempt(self, number):
        began, outcome = time.monotonic(), "done"
        try:
            self.work.do(number)
        except (mix.DisturbedError, fumehood.FumehoodError) as error:
            if isinstance(error, (fumehood.InvalidRequestError, fumehood.AuthenticationError)):
                raise  # the caller is not to blame for a kill
            outcome = re.sub(r"[\w-]{20,}|\d{4,}", "_", f"{type(error).__name__}: {error}")
        piece = self.work.pieces[number % len(self.work.pieces)].__name__
        self.outcomes.append((piece, outcome))
        self.slowest_s = max(self.slowest_s, time.monotonic() - began)
        return outcome == "done"

    def client(self):
        while not self.stop.is_set():
            if not self.attempt(next(self.numbers)):
                time.sleep(0.05)

    def await_every_piece(self, revive):
        """A spare that was killed may still fail the piece that takes it."""
        count = len(self.work.pieces)

        def succeeds(kind):
            revive()
            return self.attempt(next(n for n in self.numbers if n % count == kind))

        for kind, piece in enumerate(self.work.pieces):
            wait_for(partial(succeeds, kind), f"{piece.__name__} to work again")


def check_mixed_accounts(stage, service):
    recorded = {record["agent_id"] for record in service.records()}
    for mark in stage.marks.iterdir():
        assert mark.read_text() in ("", "x"), f"{mark.name} ran twice"
        # E2B's protocol has no agent id.
        assert mark.name in recorded or mark.name.startswith("e2b"), f"{mark.name} has no record"
    assert mix.KEY not in service.audit_path.read_text() + service.log


def check_accounts(load, service, cli):
    logged = [record for record in service.records() if (record["agent_id"] or "").isdigit()]
    records = {int(record["agent_id"]): record for record in logged}
    assert len(records) == len(logged)
    for mark in load.marks.iterdir():
        assert mark.read_text() in ("", "x"), "code ran twice"
        assert int(mark.name) in records, "code ran without a record"
    for number, result in load.results.items():
        assert records[number]["request_id"] == result.request_id
        assert records[number]["status"] == result.status
        if result.ok:
            assert result.stdout == f"{number}\n"
            assert (load.marks / str(number)).read_text() == "x"
    for number, error in load.errors.items():
        if isinstance(error, fumehood.UnavailableError):
            assert not (load.marks / str(number)).exists(), f"code ran, yet: {error}"
    verified = cli("audit", "verify", service.audit_path)
    assert verified.returncode == 0, verified.stdout + verified.stderr


@pytest.fixture
def stage(tmp_path):
    with mix.staging(tmp_path / "stage") as made:
        yield made


@pytest.fixture
def port():
    with reserve_port() as holder:
        yield holder.getsockname()[1]


@pytest.fixture
def service(binary, level, tmp_path, stage, port):
    """Plain runs come by a Unix socket, and the mixed work by TLS."""
    for name in "marks", "scratch", "state":
        (tmp_path / name).mkdir()
    policies = {"acme": {"filesystem": {"write": [str(tmp_path / "marks")]}}, **stage.policies()}
    pair = {"tls_cert": str(stage.folder / "cert.pem"), "tls_key": str(stage.folder / "key.pem")}
    config = {
        "isolation": level,
        "server": {"e2b": True, **pair},
        "sessions": {"max": 64},
        "tenants": {name: {"policy": policy} for name, policy in policies.items()},
    }
    env = {"TMPDIR": str(tmp_path / "scratch"), "XDG_STATE_HOME": str(tmp_path / "state")}
    args = ["--listen", f"127.0.0.1:{port}"]
    return Service(binary, tmp_path / "service", config, env=env, args=args, unix=True)


@pytest.mark.timeout(180 + 10 * KILLS)
def test_chaos(cli, service, stage, port, tmp_path, adopting, caplog):
    load, dice, servers = Load(service, tmp_path / "marks"), random.Random(5), set()
    trust = ssl.create_default_context(cafile=stage.folder / "cert.pem")
    work = mix.Mix(stage, f"https://localhost:{port}", service.tokens, trust)
    mixed = MixedLoad(work, load.stop)

    def kill_server():
        servers.add(str(service.process.pid))
        service.process.kill()
        service.process.wait()

    def drafts():
        return set((tmp_path / "state").glob("fumehood/snapshots/*/draft-*"))

    def strike(role):
        for client in filter(Future.done, clients):
            client.result()
        load.revive_templates()
        return kill_one(service.process.pid, role, dice)

    with service, ThreadPoolExecutor(6) as pool:
        work.pause(next(mixed.numbers))
        eldest = work.sleepers.pop()  # sleeps through every kill
        clients = [pool.submit(each.client) for each in [load, mixed] * 3]
        try:
            for role in itertools.islice(itertools.cycle(ROLES), KILLS):
                load.await_warm_run()
                time.sleep(dice.uniform(0, 0.1))
                if role == "server":
                    kill_server()
                    service.start()
                else:
                    wait_for(partial(strike, role), f"a {role} to kill")
                if dice.random() < 0.2:
                    kill_one(service.process.pid, "helper", dice)
            mixed.await_every_piece(load.revive_templates)
            load.await_warm_run()
            earlier = drafts()
            wait_for(lambda: drafts() - earlier, "a snapshot to be half written")
            kill_server()
            wait_for(lambda: not survivors(), "every process to end")
        finally:
            load.stop.set()
        for client in clients:
            client.result()
        abandoned = drafts()
        for draft in abandoned:
            os.utime(draft, (0, 0))  # it is removed once it is a minute old
        # The next start records what was interrupted, and sweeps up after killed helpers.
        service.start().warm_up()
        servers.add(str(service.process.pid))
        work.sleepers.append(eldest)
        work.tidy()

    statuses = Counter(record["status"] for record in service.records())
    print(f"{len(abandoned)} snapshots were half written")
    for (piece, outcome), count in sorted(Counter(mixed.outcomes).items()):
        print(f"{count:5} {piece}: {outcome}")
    print(f"{KILLS} kills: {dict(statuses)}")
    print(f"the slowest run took {load.slowest_s:.2f} s, and piece {mixed.slowest_s:.2f} s")
    assert not survivors()
    assert not cgroups_of(servers)
    assert not list((tmp_path / "scratch").iterdir())
    assert {path.name for path in (tmp_path / "state").glob("fumehood/*/*/*")} == {"room.lock"}
    assert str(tmp_path) not in Path("/proc/self/mountinfo").read_text()
    assert statuses["interrupted"]
    check_accounts(load, service, cli)
    check_mixed_accounts(stage, service)
    assert "leaves no room for Python" not in caplog.text, "a limit was blamed for a kill"
    assert load.slowest_s < ANSWER_S
    assert mixed.slowest_s < ANSWER_S * CALLS_A_PIECE
