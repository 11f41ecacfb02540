"""Runs CPython's tests and those of popular packages at both levels, and lists what differs from an
unprotected control. Each result is kept, so a run that was stopped goes on where it was. It fails
if a difference is not among those of walls.toml."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import jobs
import places
import tomllib
from places import CONTROL, LEVELS, Outcome

WALLS = tomllib.loads(Path(__file__).with_name("walls.toml").read_text()).get("wall", [])


def kept(results: Path, place: str, name: str) -> Outcome | None:
    path = results / place / f"{name}.json"
    outcome: Outcome | None = json.loads(path.read_text()) if path.exists() else None
    return outcome


def measure(options: argparse.Namespace, binary: Path, place: str, name: str) -> Outcome:
    outcome, log = places.run(jobs.prepare(name, options.cache), place, binary, options.cache)
    folder = options.results / place
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.log").write_text(log)
    (folder / f"{name}.part").write_text(json.dumps(outcome))
    (folder / f"{name}.part").replace(folder / f"{name}.json")
    counts = f"{outcome['passed']} passed, {len(outcome['failed'])} failed"
    print(f"{place} {name}: {counts}", file=sys.stderr)
    return outcome


def measure_suite(options: argparse.Namespace, binary: Path, name: str) -> None:
    for place in CONTROL, *options.level:
        if (options.again and place != CONTROL) or not kept(options.results, place, name):
            measure(options, binary, place, name)


def measure_all(options: argparse.Namespace, names: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=options.cache) as private:
        os.chmod(private, 0o755)
        # A copy, so that a build meanwhile changes nothing.
        binary = Path(shutil.copy(os.environ["FUMEHOOD_BINARY"], private))
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(partial(measure_suite, options, binary), names))


def differences(inside: Outcome, control: Outcome) -> list[str]:
    """The tests that fail, or skip themselves, only inside."""
    if control["passed"] and not inside["passed"] and not inside["failed"]:
        return [places.WHOLE]
    skipped = set(inside["skipped"]) - set(control["skipped"])
    return sorted({*inside["failed"], *skipped} - set(control["failed"]))


def wall_of(level: str, name: str, test: str) -> str | None:
    for wall in WALLS:
        listed = any(fnmatchcase(f"{name} {test}", pattern) for pattern in wall["tests"])
        if listed and level in wall.get("levels", LEVELS):
            return str(wall["why"])
    return None


def report_level(results: Path, level: str, names: list[str]) -> tuple[dict[str, list[str]], int]:
    """Gives the differences of each suite that has a result, and how many no wall explains."""
    outcomes = {name: found for name in names if (found := kept(results, level, name))}
    differing = {
        name: differences(outcome, control)
        for name, outcome in outcomes.items()
        if (control := kept(results, CONTROL, name))
    }
    unexplained = set()
    for name, tests in differing.items():
        for test in tests:
            wall = wall_of(level, name, test)
            print(f"{level} {name} {test}: {wall or 'UNEXPLAINED'}")
            if not wall:
                unexplained.add(name)
    print(
        f"{level}: {len(differing)} of {len(names)} suites ran, and "
        f"{sum(outcome['passed'] for outcome in outcomes.values())} tests passed; "
        f"{sum(map(bool, differing.values()))} suites differ, {len(unexplained)} unexplained\n"
    )
    return differing, len(unexplained) + len(names) - len(differing)


def report(results: Path, levels: list[str], names: list[str]) -> bool:
    tables, faults = zip(*(report_level(results, level, names) for level in levels), strict=True)
    apart = [name for name in names if len({bool(t[name]) for t in tables if name in t}) > 1]
    if len(levels) > 1:
        print(f"{len(apart)} differ at only one level: {' '.join(apart)}")
    print(f"What each suite printed is in {results}")
    return not any(faults)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/compare/run", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help="test_os, click, cpython, packages; by default all"
    )
    parser.add_argument("--level", action="append", choices=LEVELS, help="by default both")
    parser.add_argument("--again", action="store_true", help="replace the levels' kept results")
    parser.add_argument("--jobs", type=int, default=4, help="suites at a time; many only wait")
    parser.add_argument("--report", action="store_true", help="run nothing")
    parser.add_argument("--results", type=Path, help="where they are kept")
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.level = options.level or LEVELS
    options.results = options.results or options.cache / "compare-results"

    groups = {"cpython": jobs.cpython_modules(), "packages": list(jobs.PACKAGES)}
    asked = [name for word in options.names or groups for name in groups.get(word, [word])]
    names = list(dict.fromkeys(asked))
    if unknown := set(names).difference(*groups.values()):
        parser.error(f"no such suite: {' '.join(sorted(unknown))}")
    if not options.report:
        measure_all(options, names)
    return 0 if report(options.results, options.level, names) else 1


if __name__ == "__main__":
    sys.exit(main())
