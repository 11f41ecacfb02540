"""Runs the areas of the benchmark, and prints a table for each."""

from __future__ import annotations

import argparse
import dataclasses
import importlib
import json
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

from bench.report import Row, table

HERE = Path(__file__).resolve().parent
NOT_AREAS = {"__main__", "chart", "mix", "report", "timing"}


def main() -> int:
    areas = [info.name for info in pkgutil.iter_modules([str(HERE)]) if info.name not in NOT_AREAS]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few rounds: shows only that it runs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the rows")
    parser.add_argument("area", nargs="*", help=f"of {', '.join(areas)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.area) - set(areas):
        parser.error(f"no such area: {', '.join(sorted(unknown))}")

    os.environ.setdefault("FUMEHOOD_BINARY", str(HERE.parent / "build" / "fumehood"))
    sys.path.insert(0, str(HERE.parent / "python"))
    results: dict[str, list[Row]] = {}
    with tempfile.TemporaryDirectory(prefix="fumehood-bench-") as state:
        os.environ["XDG_STATE_HOME"] = state  # the audit log is on, and is not the user's own
        for area in arguments.area or areas:
            results[area] = importlib.import_module(f"bench.{area}").run(arguments.quick)
            print(f"\n## {area}\n\n{table(results[area])}", flush=True)
    if arguments.json:
        plain = {area: [dataclasses.asdict(row) for row in rows] for area, rows in results.items()}
        arguments.json.write_text(json.dumps(plain, indent=1))
    missed = any(not row.met for rows in results.values() for row in rows)
    return int(missed and not arguments.quick)


if __name__ == "__main__":
    sys.exit(main())
