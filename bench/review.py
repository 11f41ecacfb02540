"""A repository of many files under review: starting, looking at a few changes, and a build."""

from __future__ import annotations

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import fumehood
from bench.report import Row
from bench.timing import command, medians, timed_ms

FILES = 50_000
FILES_IN_A_FOLDER = 100
SOURCES = 60
CHANGED = 10
SOURCE = '#include <stdio.h>\n#include <stdlib.h>\nint f(void) { return puts(getenv("A")); }\n'
BUILD = "mkdir -p out && cd out && cc -O2 -c ../0/*.c && ar rc all.a *.o && cd .. && rm -r out"


def make_repository(top: Path, count: int, sources: int) -> None:
    for number in range(count // FILES_IN_A_FOLDER):
        (top / str(number)).mkdir()
        for name in range(FILES_IN_A_FOLDER):
            ending = "c" if name < sources else "txt"
            (top / str(number) / f"{name}.{ending}").write_text(
                SOURCE + f"// {number} {name}\n" * 50
            )
    identity = ["-c", "user.name=n", "-c", "user.email=n@example.com", "-c", "gc.auto=0"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"], ["gc", "-q"]):
        subprocess.run(["git", *identity, "-C", top, *arguments], check=True)


def executor(level: str, folder: Path, mode: str = "review") -> fumehood.Executor:
    return fumehood.Executor("coding", {"isolation": level, "work_dir_mode": mode}, work_dir=folder)


def shell(where: fumehood.Executor | fumehood.Session, script: str) -> Callable[[], object]:
    def work() -> None:
        if not (result := where.exec(["sh", "-ec", script])).ok:
            raise RuntimeError(f"the benchmark's code failed: {result.message}\n{result.stderr}")

    return work


def ratio(title: str, times: list[float], at_most: float) -> Row:
    ours, base = times
    return Row(title, ours / base, "times", None, at_most, f"{ours:.1f} ms, against {base:.1f} ms")


def overlay_rows(full: Path, empty: Path, rounds: int) -> list[Row]:
    reviewed = executor("namespaces", full)
    places = (reviewed, executor("namespaces", empty))
    starts = medians([shell(place, "true") for place in places], rounds * 4)
    with reviewed.session() as session, executor("namespaces", full, "direct").session() as direct:
        builds = medians([shell(place, BUILD) for place in (session, direct)], rounds)
        shell(session, f"for n in $(seq {CHANGED}); do echo more >>$n/99.txt; done")()

        def look() -> None:
            changes = session.changes()
            if (len(changes), changes.diff().count(b"\n+more\n")) != (CHANGED, CHANGED):
                raise RuntimeError("the changes were not listed")

        looks = medians([look, command("git", "-C", full, "status")], rounds * 2)
    return [
        ratio("a run under review, against one in an empty folder", starts, 2),
        ratio(f"listing and diffing {CHANGED} changes, against git status", looks, 1),
        ratio("a build under review, against its direct time", builds, 1.15),
    ]


def copy_row(full: Path, scratch: Path, rounds: int) -> Row:
    """Each copy stays until the end, so that removing one does not slow the next."""
    reviewed = executor("landlock", full)
    sessions = [reviewed.session()]
    ours: list[float] = []
    plain: list[float] = []
    for number in range(rounds):
        subprocess.run(["sync"], check=True)
        plain.append(timed_ms(command("cp", "-a", full, scratch / str(number))))
        subprocess.run(["sync"], check=True)
        ours.append(timed_ms(lambda: sessions.append(reviewed.session())))
    reviewed.close()
    return ratio("starting at the landlock level, against cp -a", [min(ours), min(plain)], 1)


def run(quick: bool) -> list[Row]:
    count, sources, rounds = (2_000, 3, 1) if quick else (FILES, SOURCES, 7)
    with tempfile.TemporaryDirectory(prefix="fumehood-bench-") as top:
        full, empty = Path(top, "full"), Path(top, "empty")
        full.mkdir()
        empty.mkdir()
        make_repository(full, count, sources)
        return [*overlay_rows(full, empty, rounds), copy_row(full, empty, min(rounds, 3))]
