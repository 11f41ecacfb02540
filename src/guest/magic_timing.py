"""Magics that measure Python."""

from __future__ import annotations

import _ast
import resource
import sys
from time import perf_counter

import cells
import library
import magic_kinds as kinds
import magic_syntax as syntax
from failure import UsageError
from magic_call import say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from magic_call import Call
    from magic_syntax import Magic

UNITS = (("s", 1.0), ("ms", 1e-3), ("μs", 1e-6), ("ns", 1e-9))
REPEATS = 7
# What timeit.Timer calls. The setup and the statement take the places of the two `pass`.
TIMED_LOOP = """
def inner(_loops, _timer):
    pass
    _began = _timer()
    for _loop in _loops:
        pass
    return _timer() - _began
"""


def duration(seconds: float) -> str:
    if seconds >= 60:
        return f"{int(seconds // 60)}min {int(seconds % 60)}s"
    unit, size = next((pair for pair in UNITS if seconds >= 0.9995 * pair[1]), UNITS[-1])
    return f"{seconds / size:.3g} {unit}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def parts(call: Call) -> tuple[dict[str, str], Magic]:
    return call.magic.options(*kinds.PYTHON_LINES[call.magic.name.lstrip("%")])


def number(options: dict[str, str], letter: str, default: int) -> int:
    text = options.get(letter, str(default))
    if not text.isdecimal():
        raise UsageError(f"-{letter} takes a number, not {text!r}")
    return int(text) or default


def subject(call: Call, line: Magic) -> CodeType:
    if not call.magic.body:
        return call.compile_line(line)
    if line.rest and not line.rest.startswith("#"):
        raise UsageError(f"the code of {line.name} starts on the next line")
    return call.compile_body()


def time(call: Call) -> Any:
    code = subject(call, call.magic)
    before, began = resource.getrusage(resource.RUSAGE_SELF), perf_counter()
    value = call.run(code)
    wall, after = perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF)
    user, system = after.ru_utime - before.ru_utime, after.ru_stime - before.ru_stime
    total = duration(user + system)
    say(f"CPU times: user {duration(user)}, sys: {duration(system)}, total: {total}")
    say(f"Wall time: {duration(wall)}")
    return value


class TimeitResult:
    def __init__(self, loops: int, all_runs: list[float]) -> None:
        self.loops, self.repeat, self.all_runs = loops, len(all_runs), all_runs
        self.timings = [run / loops for run in all_runs]
        self.best, self.worst = min(self.timings), max(self.timings)
        self.average = sum(self.timings) / self.repeat
        self.stdev = (sum((t - self.average) ** 2 for t in self.timings) / self.repeat) ** 0.5

    def __str__(self) -> str:
        runs = f"{counted(self.repeat, 'run')}, {counted(self.loops, 'loop')} each"
        spread = f"{duration(self.average)} ± {duration(self.stdev)}"
        return f"{spread} per loop (mean ± std. dev. of {runs})"

    def __repr__(self) -> str:
        return f"<TimeitResult : {self}>"


def timed_loop(call: Call, line: Magic) -> Any:
    """In a cell magic, the rest of the first line is the setup."""
    setup, timed = [], cells.parse(syntax.to_bytes(line.rest), call.path, line.line, line.column)[0]
    if line.body:
        setup = timed.body
        timed = cells.parse(syntax.to_bytes(line.body), call.path, line.line + 1)[0]
    tree: Any = compile(TIMED_LOOP, call.path, "exec", _ast.PyCF_ONLY_AST, True)
    body = tree.body[0].body
    body[2].body = timed.body or body[2].body
    body[:1] = setup
    made: dict[str, Any] = {}
    exec(compile(tree, call.path, "exec", 0, True), call.names, made)
    return made["inner"]


def timeit(call: Call) -> TimeitResult | None:
    with library.OwnPath():
        from timeit import Timer

    options, line = parts(call)
    timer: Any = Timer()
    timer.inner = timed_loop(call, line)
    loops = number(options, "n", 0) or timer.autorange()[0]
    result = TimeitResult(loops, timer.repeat(number(options, "r", REPEATS), loops))
    if "q" not in options:
        say(str(result))
    return result if "o" in options else None


def prun(call: Call) -> None:
    with library.OwnPath():
        import cProfile
        import pstats

    options, line = parts(call)
    code, profile = subject(call, line), cProfile.Profile()
    profile.runctx(code, call.names, call.names)  # type: ignore[arg-type]
    call.names.pop(cells.VALUE, None)
    if "q" not in options:
        table = pstats.Stats(profile, stream=sys.stdout).strip_dirs()
        table.sort_stats(options.get("s", "time")).print_stats(number(options, "l", sys.maxsize))
