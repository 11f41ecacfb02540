"""`map` over many programs: its memory, and what limits and an input for each call cost."""

from __future__ import annotations

import itertools
import time
import tracemalloc
from typing import Any

import fumehood
from bench.report import Row
from bench.timing import warm_up

ADD = "print(sum(map(int, input().split())))"


def working_bytes(executor: fumehood.Executor, count: int) -> int:
    """The most that the client held, beyond the results that it is left with."""
    tracemalloc.start()
    results = executor.map(itertools.repeat(ADD, count), stdins=(f"{n} 1" for n in range(count)))
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    if any(result.stdout != f"{n + 1}\n" for n, result in enumerate(results)):
        raise RuntimeError("a program gave the wrong answer")
    return peak - held


def run_ms(executor: fumehood.Executor, options: list[dict[str, Any]]) -> float:
    began = time.perf_counter()
    for each in options:
        if not executor.run("print(1)", **each).ok:
            raise RuntimeError("the benchmark's code failed")
    return (time.perf_counter() - began) * 1000 / len(options)


def run(quick: bool) -> list[Row]:
    few, many, calls = (100, 1000, 100) if quick else (1000, 100_000, 1000)
    executor = fumehood.Executor(policy={"audit": {"sink": "off"}})
    warm_up(executor)
    executor.map(["pass"] * 50)
    small, large = working_bytes(executor, few), working_bytes(executor, many)
    rows = [
        Row(
            f"`map`'s memory apart from its results, {many:,} programs against {few:,}",
            large / small,
            "times as much",
            at_most=3,
            detail=f"{large / 1024:.0f} KiB against {small / 1024:.0f} KiB",
        )
    ]
    plain = run_ms(executor, [{}] * calls)
    kinds: dict[str, list[dict[str, Any]]] = {
        "an input": [{"stdin": "1 2"}] * calls,
        "the same limits": [{"limits": {"memory": "64MiB"}}] * calls,
        "different limits": [{"limits": {"memory": f"{65536 + n}KiB"}} for n in range(calls)],
    }
    for name, options in kinds.items():
        ms = run_ms(executor, options)
        detail = f"{ms:.2f} ms against {plain:.2f} ms, back to back"
        rows.append(
            Row(f"`print(1)` with {name} in each call", ms / plain, "times as long", detail=detail)
        )
    return rows
