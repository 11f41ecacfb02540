"""Sessions, beside a local ipykernel that is driven through jupyter_client."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from functools import partial
from typing import Any

import fumehood
from bench.report import Row
from bench.timing import PAUSE_S, Work, medians

FIRST = "x = 0; print(x)"
TRIVIAL = "x += 1; print(x)"
TABLE = """
import pickle, time
import numpy as np, pandas as pd
table = pd.DataFrame(np.random.default_rng(0).random((2_500_000, 10)))
"""
PICKLE = """
began = time.perf_counter()
pickled = pickle.dumps(table)
print(time.perf_counter() - began)
del pickled
"""


def median_ms(work: Work, rounds: int, pause_s: float = 0) -> float:
    return medians([work], rounds, pause_s)[0]


def step(session: fumehood.Session, code: str, atomic: bool = False) -> str:
    result = session.run(code, atomic=atomic)
    if not result.ok:
        raise RuntimeError(f"a step failed: {result.message}\n{result.stderr}")
    return result.stdout


def kernel_step(client: Any, code: str) -> None:
    reply = client.execute_interactive(code, output_hook=lambda _: None, timeout=60)
    if reply["content"]["status"] != "ok":
        raise RuntimeError(f"a cell failed: {reply['content']}")


def time_kernel(starts: int, steps: int) -> tuple[float, float]:
    """Milliseconds to the first result, and for a trivial step."""
    from jupyter_client.manager import start_new_kernel

    firsts = []
    for _ in range(starts):
        began = time.perf_counter()
        manager, client = start_new_kernel(kernel_name="python3", stderr=subprocess.DEVNULL)
        try:
            kernel_step(client, FIRST)
            firsts.append((time.perf_counter() - began) * 1000)
            trivial = median_ms(partial(kernel_step, client, TRIVIAL), steps)
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)
    return statistics.median(firsts), trivial


def time_session(executor: fumehood.Executor, starts: int, steps: int) -> tuple[float, float]:
    firsts = []
    for _ in range(starts):
        time.sleep(PAUSE_S)
        began = time.perf_counter()
        with executor.session() as session:
            step(session, FIRST)
            firsts.append((time.perf_counter() - began) * 1000)
    with executor.session() as session:
        step(session, FIRST)
        return statistics.median(firsts), median_ms(partial(step, session, TRIVIAL), steps)


def time_undo(executor: fumehood.Executor, rounds: int) -> Row:
    with executor.session() as session:
        step(session, TABLE)
        pickling = statistics.median(float(step(session, PICKLE)) for _ in range(3)) * 1000
        atomic = median_ms(lambda: step(session, "x = 1", atomic=True), rounds, PAUSE_S)
    detail = f"{atomic:.1f} ms against {pickling:.0f} ms"
    name = "atomic step with a 200 MB DataFrame, against pickling it"
    return Row(name, atomic / pickling, "of the time", at_most=0.1, detail=detail)


def time_shell(executor: fumehood.Executor, rounds: int) -> Row:
    with executor.session() as session:
        shell = session.shell()

        def command() -> None:
            if not (result := shell.run("true")).ok:
                raise RuntimeError(f"a command failed: {result.message}")

        plain = partial(subprocess.run, ["bash", "-c", "true"], check=True)
        ours, theirs = medians([command, plain], rounds, 0)
    name = "lasting shell: a command, against an unprotected bash -c true"
    detail = f"{ours:.2f} ms against {theirs:.2f} ms"
    return Row(name, ours / theirs, "of the time", at_most=1, detail=detail)


def ratio(name: str, ours: float, kernel: float, at_least: float) -> Row:
    detail = f"{ours:.2f} ms against {kernel:.2f} ms"
    return Row(name, kernel / ours, "times faster", at_least=at_least, detail=detail)


def run(quick: bool) -> list[Row]:
    steps = 100 if quick else 1000
    kernel_first, kernel_trivial = time_kernel(1 if quick else 5, steps)
    with fumehood.Executor(python=sys.executable) as executor:
        first, trivial = time_session(executor, 9 if quick else 40, steps)
        return [
            ratio("session: first result, against ipykernel", first, kernel_first, 50),
            ratio("session: trivial step, against ipykernel", trivial, kernel_trivial, 5),
            time_shell(executor, steps),
            time_undo(executor, 7 if quick else 30),
        ]
