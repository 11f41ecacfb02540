"""A trivial run and a trivial step in a work directory of many files, beside an empty one."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import fumehood
from bench.report import Row
from bench.timing import medians, timed_ms, warm_up

FILES = 200_000
FILES_IN_A_FOLDER = 100
CHANGE = "import os; os.remove('0/0'); open('0/new', 'w').close()"


def fill(top: Path, count: int) -> None:
    for number in range(count // FILES_IN_A_FOLDER):
        (top / str(number)).mkdir()
        for name in range(FILES_IN_A_FOLDER):
            (top / str(number) / str(name)).touch()


def trivial(where: fumehood.Executor | fumehood.Session) -> None:
    if where.run("print(1)").stdout != "1\n":
        raise RuntimeError("the benchmark's code failed")


def run(quick: bool) -> list[Row]:
    count, rounds = (2_000, 3) if quick else (FILES, 60)
    rows = []
    with (
        tempfile.TemporaryDirectory(prefix="fumehood-bench-") as empty,
        tempfile.TemporaryDirectory(prefix="fumehood-bench-") as full,
        fumehood.Executor(work_dir=empty) as small,
        fumehood.Executor(work_dir=full) as large,
    ):
        fill(Path(full), count)
        warm_up(small)
        first_ms = timed_ms(partial(trivial, large))
        warm_up(large)
        with small.session() as small_session, large.session() as large_session:
            for name, places in (("run", (small, large)), ("step", (small_session, large_session))):
                base, loaded = medians([partial(trivial, place) for place in places], rounds)
                title = f"a {name} in a work_dir of {count:,} files, against an empty one"
                detail = f"{loaded:.2f} ms, against {base:.2f} ms"
                rows.append(Row(title, loaded / base, "times", None, 2, detail))
        result = large.run(CHANGE)
        if ([file.path for file in result.files], result.deleted) != (["0/new"], ["0/0"]):
            raise RuntimeError(f"the changes were not listed: {result}")
    return [*rows, Row("the first run there, which indexes it", first_ms, "ms")]
