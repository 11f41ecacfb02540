"""Forks, snapshots and paused sessions, beside pickling a DataFrame and loading it again."""

from __future__ import annotations

import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import fumehood
from bench.report import Row
from bench.sessions import step
from bench.timing import PAUSE_S, command, medians, timed_ms

ROWS = 2_500_000  # of ten columns: 200 MB
TABLE = """
import pickle, time
import numpy as np, pandas as pd
table = pd.DataFrame(np.random.default_rng(0).random((%d, 10)))
"""
PICKLE = """
began = time.perf_counter()
with open(%r, "wb") as file:
    pickle.dump(table, file, protocol=5)
print(time.perf_counter() - began)
"""
# A virtual machine may give free memory back to its host, and then pays several times a copy's cost
# to touch it again. So whatever fills 200 MB is given pages that have just been freed.
RECYCLE = """
import tempfile
with tempfile.TemporaryFile(dir=%r) as file:
    for _ in range(400):
        file.write(bytes(1 << 20))
"""
FIRST = "print(table.iloc[0, 0])"
MIB = 1 << 20

Opening = Callable[[], fumehood.Session]


def first_result_ms(opening: Opening, kept: list[fumehood.Session] | None = None) -> float:
    time.sleep(PAUSE_S)
    began = time.perf_counter()
    step(session := opening(), FIRST)
    elapsed = (time.perf_counter() - began) * 1000
    if kept is None:
        session.close()
    else:
        kept.append(session)
    return elapsed


def family_mib(pid: int) -> float:
    """The proportional set size of a process and all that descend from it."""
    family, total = [pid], 0
    for member in family:
        with suppress(OSError):
            for task in Path(f"/proc/{member}/task").iterdir():
                family += map(int, (task / "children").read_text().split())
            lines = Path(f"/proc/{member}/smaps_rollup").read_text().splitlines()
            total += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return total / 1024


def time_forks(session: fumehood.Session, pickled: Path, rounds: int) -> list[Row]:
    forks: list[fumehood.Session] = []
    first = first_result_ms(lambda: session.fork()[0], forks)
    before = family_mib(os.getpid())
    ours = statistics.median(
        first_result_ms(lambda: session.fork()[0], forks) for _ in range(rounds)
    )
    added = (family_mib(os.getpid()) - before) / rounds
    for fork in forks:
        fork.close()
    load = f"import pandas, pickle; table = pickle.load(open({str(pickled)!r}, 'rb')); {FIRST}"
    works = [command(sys.executable, "-c", code) for code in (RECYCLE % str(pickled.parent), load)]
    _, theirs = medians(works, min(rounds, 5))
    detail = f"{ours:.1f} ms against {theirs:.0f} ms; the first fork took {first:.0f} ms"
    name = "a further fork with a 200 MB DataFrame, against a new process that unpickles it"
    return [
        Row(name, theirs / ours, "times faster", at_least=30, detail=detail),
        Row("memory that a further fork adds", added, "MiB", at_most=15),
    ]


def time_snapshot(executor: fumehood.Executor, pickled: Path, rounds: int) -> Row:
    """Each is the first of its session. Both write a new file on the same disk."""
    ours, theirs, recycle = [], [], RECYCLE % str(pickled.parent)
    for _ in range(rounds):
        pickled.unlink(missing_ok=True)
        plain = [sys.executable, "-c", TABLE % ROWS + recycle + PICKLE % str(pickled)]
        theirs.append(float(subprocess.check_output(plain)) * 1000)
        with executor.session() as session:
            step(session, TABLE % ROWS)
            command(sys.executable, "-c", recycle)()
            ours.append(timed_ms(session.snapshot))
        for snapshot in executor.snapshots():
            executor.delete_snapshot(snapshot)
    snapshotting, pickling = statistics.median(ours), statistics.median(theirs)
    name = "the first snapshot with a 200 MB DataFrame, against pickling it to a file"
    detail = f"{snapshotting:.0f} ms against {pickling:.0f} ms"
    return Row(name, snapshotting / pickling, "times as long", at_most=2, detail=detail)


def restore_ms(executor: fumehood.Executor, rows: int, rounds: int) -> float:
    with executor.session() as session:
        step(session, TABLE % rows)
        snapshot = session.snapshot()
    times = [
        first_result_ms(lambda: executor.session(snapshot=snapshot)) for _ in range(rounds + 1)
    ]
    executor.delete_snapshot(snapshot)
    return statistics.median(times[1:])


def time_restores(executor: fumehood.Executor, rounds: int) -> Row:
    small, large = (restore_ms(executor, rows, rounds) for rows in (ROWS // 10, ROWS))
    name = "a repeated restore with a 200 MB DataFrame, against one with 20 MB"
    detail = f"{large:.1f} ms against {small:.1f} ms"
    return Row(name, large / small, "times as long", at_most=2, detail=detail)


def count_running(path: Path) -> int:
    connection = http.client.HTTPConnection("bench")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(str(path))
    connection.request("GET", "/metrics")
    lines = connection.getresponse().read().decode().splitlines()
    connection.close()
    return next(int(line.split()[1]) for line in lines if line.startswith("fumehood_sessions "))


def weigh_idle(server: int, path: Path, count: int) -> list[Row]:
    executor = fumehood.Executor(url=f"unix:{path}")

    def fill(many: int) -> list[fumehood.Session]:
        sessions = []
        for number in range(many):
            sessions.append(executor.session())
            step(sessions[-1], f"x = {number}")
        return sessions

    def weigh_paused() -> float:
        while count_running(path):
            time.sleep(PAUSE_S)
        time.sleep(0.5)
        return family_mib(server)

    early = fill(10)
    empty = weigh_paused()
    running = fill(10)
    each = (family_mib(server) - empty) / len(running)
    sessions = early + running + fill(count - 20)
    added = weigh_paused() - empty
    resumes = [timed_ms(lambda: step(sessions.pop(), "print(x)")) for _ in range(10)]
    name = f"memory of {count} paused sessions, in running ones"
    detail = f"{added:.1f} MiB, against {each:.1f} MiB for each that runs"
    return [
        Row(name, max(added, 0) / each, "sessions", at_most=5, detail=detail),
        Row("a step that resumes a paused session", statistics.median(resumes), "ms"),
    ]


def time_paused(folder: Path, count: int) -> list[Row]:
    config = {
        "python": sys.executable,
        "snapshots": {"dir": str(folder / "paused")},
        "sessions": {"idle": "1s", "on_idle": "pause", "max": 128},
    }
    (folder / "config.json").write_text(json.dumps(config))
    path = folder / "socket"
    serve = ["serve", "--config", str(folder / "config.json"), "--listen", f"unix:{path}"]
    with subprocess.Popen(
        [os.environ["FUMEHOOD_BINARY"], *serve], stderr=subprocess.PIPE
    ) as server:
        try:
            while server.stderr and b"listening on" not in server.stderr.readline():
                if server.poll() is not None:
                    raise RuntimeError("the server did not start")
            return weigh_idle(server.pid, path, count)
        finally:
            server.terminate()


def run(quick: bool) -> list[Row]:
    rounds = 5 if quick else 20
    with tempfile.TemporaryDirectory(prefix="fumehood-bench-") as name:
        folder, pickled = Path(name), Path(name, "table.pickle")
        policy = {"snapshots.dir": str(folder / "snapshots")}
        with fumehood.Executor(policy=policy, python=sys.executable) as executor:
            rows = [time_snapshot(executor, pickled, 1 if quick else 5)]
            with executor.session() as session:
                step(session, TABLE % ROWS)
                rows += time_forks(session, pickled, rounds)
            rows.append(time_restores(executor, rounds))
        return rows + time_paused(folder, 40 if quick else 1000)
