"""Single runs against subprocess.run of the same interpreter and file, with every wall on."""

from __future__ import annotations

import io
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import fumehood
from bench.report import Row
from bench.timing import Work, checked, command, in_turns, medians, plain_python, warm_up

TURNS = 5
PRINT = "print(1)\n"
GROUP_BY = """\
import pandas as pd
sales = pd.DataFrame({"city": ["Oslo", "Lima", "Pune"] * 100, "amount": range(300)})
print(sales.groupby("city")["amount"].sum())
"""
PLOT = """\
import io
import matplotlib
matplotlib.use("Agg")
import matplotlib.pyplot as plt
plt.plot(range(100), [x * x for x in range(100)])
plt.title("squares")
plt.savefig(io.BytesIO(), format="png")
plt.close()
"""


def saved(folder: Path, code: str) -> Path:
    script = folder / "script.py"
    script.write_text(code)
    return script


def faster(name: str, ours_ms: float, plain_ms: float, target: float | None = None) -> Row:
    detail = f"{ours_ms:.2f} ms against {plain_ms:.1f} ms"
    return Row(name, plain_ms / ours_ms, "times faster", at_least=target, detail=detail)


def trivial(executor: fumehood.Executor, folder: Path, rounds: int) -> list[Row]:
    warm_up(executor)
    ours, plain = in_turns([checked(executor, PRINT), plain_python(saved(folder, PRINT))], rounds)
    baseline = statistics.median(plain)
    return [
        faster("`print(1)`, median", statistics.median(ours), baseline, 20),
        faster("`print(1)`, p99", sorted(ours)[int(0.99 * (rounds - 1))], baseline, 4),
    ]


def heavy(executor: fumehood.Executor, folder: Path, rounds: int) -> list[Row]:
    rows = []
    for name, module, code, target, pause_s in (
        ("pandas group-by", "pandas", GROUP_BY, 150, 0.05),
        ("matplotlib plot", "matplotlib.pyplot", PLOT, 9, 0.05),
    ):
        warm_up(executor, module)
        works = [checked(executor, code), plain_python(saved(folder, code))]
        medians(works, 1)
        ours, plain = medians(works, rounds, pause_s)
        rows.append(faster(name, ours, plain, target))
    return rows


def runs_a_second(work: Work, seconds: float) -> float:
    def client(_: int) -> int:
        count = 0
        while time.perf_counter() < began + seconds:
            work()
            count += 1
        return count

    began = time.perf_counter()
    with ThreadPoolExecutor(2) as clients:
        return sum(clients.map(client, range(2))) / (time.perf_counter() - began)


def back_to_back(executor: fumehood.Executor, folder: Path, seconds: float) -> Row:
    works = [plain_python(saved(folder, PRINT)), checked(executor, PRINT)]
    turns = [[runs_a_second(work, seconds / TURNS) for work in works] for _ in range(TURNS)]
    plain, ours = map(statistics.mean, zip(*turns, strict=True))
    detail = f"{ours:.0f} against {plain:.0f} runs a second"
    return Row("back to back, two clients", ours / plain, "times as many", 4, detail=detail)


def one_shot(folder: Path, rounds: int) -> Row:
    script = saved(folder, PRINT)
    ours = command(os.environ["FUMEHOOD_BINARY"], "run", "--python", sys.executable, script)
    ours()
    ours_ms, plain_ms = medians([ours, plain_python(script)], rounds)
    detail = f"{ours_ms:.1f} ms against {plain_ms:.1f} ms"
    return Row("one-shot `fumehood run`", plain_ms / ours_ms, "times as fast", 0.85, detail=detail)


def unprotected(folder: Path, rounds: int) -> Row:
    """The most that a sandbox could give: no process, and pandas loaded and used already."""

    def work() -> None:
        with redirect_stdout(io.StringIO()):
            exec(GROUP_BY, {})

    work()
    ours, plain = medians([work, plain_python(saved(folder, GROUP_BY))], rounds)
    return faster("pandas group-by, in the caller's own process", ours, plain)


def run(quick: bool) -> list[Row]:
    with tempfile.TemporaryDirectory() as name, fumehood.Executor() as executor:
        folder = Path(name)
        return [
            *trivial(executor, folder, 10 if quick else 300),
            *heavy(executor, folder, 2 if quick else 15),
            back_to_back(executor, folder, 0.5 if quick else 5),
            one_shot(folder, 5 if quick else 100),
            unprotected(folder, 2 if quick else 15),
        ]
