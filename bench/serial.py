"""The processor time that one run takes from each process that serves runs one at a time.

The largest of these bounds the runs a second of one engine, however many processors its host has.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.report import Row
from bench.runs import PRINT
from bench.scaling import engine
from bench.timing import checked


def children(pid: int) -> list[int]:
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def main_thread_ns(pid: int) -> int:
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0])


def stages(engine_pid: int) -> dict[str, int]:
    (keeper,) = children(engine_pid)
    (builder,) = children(keeper)

    template = next(
        pid for pid in children(builder) if "python" in Path(f"/proc/{pid}/comm").read_text()
    )
    return {
        "the engine's loop": engine_pid,
        "keeper": keeper,
        "builder": builder,
        "template": template,
    }


def run(quick: bool) -> list[Row]:
    runs = 50 if quick else 3000
    with engine() as (executor, pid), ThreadPoolExecutor(2) as clients:
        work, pids = checked(executor, PRINT), stages(pid)
        before = {name: main_thread_ns(pid) for name, pid in pids.items()}
        list(clients.map(lambda _: work(), range(runs)))
        spent = {name: (main_thread_ns(pid) - before[name]) / runs for name, pid in pids.items()}
    rows = [
        Row(f"for each run: {name}", ns / 1e6, "ms", at_most=0.25) for name, ns in spent.items()
    ]
    return [
        *rows,
        Row("one engine's ceiling, estimated", 1e9 / max(spent.values()), "runs a second"),
    ]
