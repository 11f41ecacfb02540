"""Runs a job at one level, or unprotected, and reads which of its tests failed."""

import os
import subprocess
from pathlib import Path
from typing import TypedDict
from xml.etree import ElementTree

from jobs import REPORT, Job

LEVELS = ["namespaces", "landlock"]
CONTROL = "control"
TIMEOUT_S = 1800
DIVIDER = "=== the report follows ==="
WHOLE = "(the whole suite)"


class Outcome(TypedDict):
    passed: int
    skipped: list[str]
    failed: list[str]


def command(job: Job, place: str, binary: Path, cache: Path) -> list[str]:
    script = f"{job.script}; status=$?; echo '{DIVIDER}'; cat {REPORT} 2>/dev/null; exit $status"
    if place == CONTROL:
        return [
            *(["sudo"] if os.geteuid() else []),
            *f"timeout -s KILL {TIMEOUT_S} unshare --mount --net --ipc --uts --pid".split(),
            *["--kill-child", "--mount-proc", str(Path(__file__).with_name("unprotected"))],
            *[str(cache), "sh", "-c", script],
        ]
    # The standard profile, but for the time and the room that a whole suite's report takes.
    settings = [f"isolation={place}", f"python={job.python}", "audit.sink=off"]
    settings += [f"limits.timeout={TIMEOUT_S}", "limits.output=64MiB"]
    flags = [word for setting in settings for word in ("--set", setting)]
    flags += ["--read", str(job.source)] if job.source else []
    return [str(binary), "exec", *flags, "--", "sh", "-c", script]


def read_report(report: str, status: int) -> Outcome:
    outcome = Outcome(passed=0, skipped=[], failed=[])
    try:
        cases = list(ElementTree.fromstring(report.strip()).iter("testcase"))
    except ElementTree.ParseError:
        return Outcome(passed=0, skipped=[], failed=[WHOLE])
    for case in cases:
        name = ".".join(filter(None, (case.get("classname"), case.get("name")))) or WHOLE
        kinds = {child.tag for child in case}
        if kinds & {"failure", "error"}:
            outcome["failed"].append(name)
        elif "skipped" in kinds:
            outcome["skipped"].append(name)
        else:
            outcome["passed"] += 1
    if status and not outcome["failed"]:
        outcome["failed"].append(WHOLE)
    return outcome


def run(job: Job, place: str, binary: Path, cache: Path) -> tuple[Outcome, str]:
    """Also gives what the suite printed."""
    done = subprocess.run(
        command(job, place, binary, cache), input=b"", capture_output=True, check=False
    )
    printed, _, report = done.stdout.decode(errors="replace").partition(DIVIDER)
    log = printed + done.stderr.decode(errors="replace")
    if done.returncode == 125 and not printed:
        raise SystemExit(f"nothing can run at {place}: {log}")
    return read_report(report, done.returncode), log
