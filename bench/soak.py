"""Whether a long stretch of mixed work leaves the service as it was. SOAK_RUNS sets its length."""

from __future__ import annotations

import os
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import fumehood
from bench import mix
from bench.report import Row
from bench.service import Server, serving

RUNS_A_PIECE = 10


def mixed_run(executor: fumehood.Executor, strict: fumehood.Executor, number: int) -> None:
    kind = number % 50
    if kind == 0:
        result, status = executor.run("while True: pass", timeout=0.02), "timeout"
    elif kind < 3:
        result, status = strict.run("import os"), "rejected"
    elif kind < 8:
        result, status = executor.run(f"echo {number} | cat", language="sh"), "ok"
    elif kind < 13:
        result, status = executor.run(f"raise ValueError({number})"), "error"
    elif kind < 18:
        result, status = executor.run("print('x' * 50_000)", on_output=lambda *_: None), "ok"
    elif kind < 23:
        code = "open('b', 'w').write(open('a').read())"
        result, status = executor.run(code, files={"a": b"x" * 10_000}, return_files=True), "ok"
    else:
        result, status = executor.run(f"print({number})"), "ok"
    if result.status != status:
        raise RuntimeError(f"run {number} was {result.status}, not {status}: {result.message}")


def measure(server: Server, folders: list[Path]) -> dict[str, float]:
    family, descriptors = server.family(), 0
    for pid in family:
        with suppress(OSError):
            descriptors += len(os.listdir(f"/proc/{pid}/fd"))
    status = Path(f"/proc/{server.pid}/status").read_text()
    files = [path.lstat() for folder in folders for path in [folder, *folder.rglob("*")]]
    return {
        "MiB of memory, in all processes": server.memory_mib(),
        "MiB of the engine's own memory": int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) / 1024,
        "descriptors, in all processes": descriptors,
        "descriptors of the engine": server.descriptors(),
        "processes": len(family),
        "files and folders": len(files),
        "KiB on disk, without the audit log": sum(file.st_blocks for file in files) / 2,
    }


def soak(server: Server, work: mix.Mix, folders: list[Path], runs: int) -> list[dict[str, float]]:
    """Measures after a tenth of the runs, and after all."""
    executor, strict = server.executor("quiet"), server.executor("quiet", "strict")

    def do(number: int) -> None:
        mixed_run(executor, strict, number)
        if number % RUNS_A_PIECE == 0:
            work.do(number // RUNS_A_PIECE)

    def after(numbers: range) -> dict[str, float]:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(do, numbers))
        while work.sleepers:
            work.wake()
        time.sleep(1)
        return measure(server, folders)

    early = max(runs // 10, 2 * RUNS_A_PIECE * len(work.pieces))  # each piece, both ways
    return [after(range(early)), after(range(early, runs))]


def level_rows(level: str, runs: int, folder: Path) -> list[Row]:
    state, scratch = folder / "state", folder / "scratch"
    state.mkdir()
    scratch.mkdir()
    with mix.staging(folder / "stage") as stage:
        own: dict[str, dict[str, object]] = {"quiet": {}, **stage.policies()}
        policies = {name: {"isolation": level, **policy} for name, policy in own.items()}
        with (
            mock.patch.dict(os.environ, XDG_STATE_HOME=str(state), TMPDIR=str(scratch)),
            # How many spares happen to be waiting would hide a slow leak, or look like one.
            serving(*policies, policies=policies, max_spares=1, e2b=True) as server,
        ):
            work = mix.Mix(stage, server.url, server.tokens)
            early, late = soak(server, work, [state, scratch, stage.project], runs)
        mix.expect({mark.read_text() for mark in stage.marks.iterdir()}, {"x"})
    return [
        Row(
            f"soak, {level}: {name}",
            late[name] / early[name],
            "times what it was early on",
            at_most=1.1,
            detail=f"{early[name]:.4g} to {late[name]:.4g}, over {runs} runs",
        )
        for name in early
    ]


def run(quick: bool) -> list[Row]:
    runs, rows = int(os.environ.get("SOAK_RUNS", 240 if quick else 50_000)), []
    for level in "namespaces", "landlock":
        with tempfile.TemporaryDirectory() as folder:
            rows += level_rows(level, runs, Path(folder))
    return rows
