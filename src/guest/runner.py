"""One run, from the engine's request to its last frame."""

from __future__ import annotations

import gc
import sys
from posix import _exit, read
from time import monotonic_ns

import _fumehood
import ending
import script
from channel import first, pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, NoReturn

    from boot import Steps
    from channel import Channel, Frame

# The frame of a program that succeeded, but for the digits of its time.
DONE = pack(b"done", [(b"exit_code", b"0"), (b"at_us", bytes(18))])[:-18]
# With none of these, wind_down() does nothing.
WOUND_DOWN = ("threading", "matplotlib.pyplot", "atexit")


class FigureWatch:
    """A finder that finds nothing. It is how figures cost nothing until they are drawn."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name not in ("matplotlib.pyplot", "plotly.io._renderers"):
            return None
        import figures

        attacher = figures.attach_pyplot if name == "matplotlib.pyplot" else figures.attach_plotly
        return figures.watched_spec(name, path, FigureWatch, attacher)


def run(engine: Channel, request: Frame, refusal: BaseException | None = None) -> Steps:
    """With a `refusal`, the code has been found not to compile."""
    if b"fonts" in request and "matplotlib" not in sys.modules:
        import fonts

        fonts.send(engine, first(request, b"fonts"))
    if b"input" in request:
        take_input(engine)
    code, findings = script.refuse(request, refusal, []) if refusal else script.review(request)
    engine.send(script.verdict(findings))
    mode = first(request, b"validator")
    if mode == b"only" or (findings and mode == b"block"):
        finish(engine, 0)
    preloaded = script.adapt_preloads(script.enter(request))
    status = yield from execute(code, vars(sys.modules["__main__"]))
    return (yield from conclude(engine, status, preloaded))


def conclude(engine: Channel, status: int, preloaded: bool) -> Steps:
    yield from wind_down()
    if status < 0 or not ending.can_end_early() or not engine.is_ours():
        return status
    if (yield from ending.flush_streams()):
        status = ending.FLUSH_FAILED
    if preloaded or _fumehood.has_work_left(gc):
        import teardown

        yield from teardown.drop_modules()
        if not engine.is_ours():
            return status
    _fumehood.end_c_runtime()
    finish(engine, status)


def take_input(engine: Channel) -> None:
    """For a fork, whose `sys.stdin` was made for a pipe, and remembers that it can't seek."""
    engine.send(pack(b"wants_input"))
    _fumehood.take_input()
    old = sys.stdin
    new: Any = open(0, encoding=old.encoding, errors=old.errors, newline="\n", closefd=False)
    new.buffer.raw.name = "<stdin>"
    vars(sys).update(stdin=new, __stdin__=new)


def execute(code: CodeType | BaseException, names: dict[str, Any]) -> Steps:
    error = code if isinstance(code, BaseException) else (yield code, names)
    return (yield from settle(error, names))


def settle(error: BaseException | None, names: dict[str, Any]) -> Steps:
    """Reports what the program raised, and returns its status."""
    status = 0
    if error is not None:
        import failure

        yield from ending.flush_quietly(("stderr", "stdout"))
        status = yield from failure.report(error)
    if not isinstance(error, SystemExit):
        names.pop("__file__", None)
        names.pop("__cached__", None)
    return status


def wind_down() -> Steps:
    """Joins threads, takes the figures that are still open, and runs the exit functions."""
    if "threading" in sys.modules:
        error = yield getattr(sys.modules["threading"], "_shutdown", int), ()
        if error is not None:
            yield ending.complain, ("Exception ignored on threading shutdown:",)
            yield sys.__excepthook__, ending.details(error)
    if "matplotlib.pyplot" in sys.modules:
        import figures

        yield figures.send_open, ()
    if sys.modules.get("atexit"):
        yield sys.modules["atexit"]._run_exitfuncs, ()
    return 0


def receive(engine: Channel) -> Frame:
    try:
        return engine.receive()
    except (EOFError, ConnectionError):
        _exit(0)


def finish(engine: Channel, status: int) -> NoReturn:
    """Waits to be killed: to exit would take the processor from the engine while it replies."""
    try:
        now = b"%018d" % (monotonic_ns() // 1000)
        if status:
            engine.send(pack(b"done", [(b"exit_code", b"%d" % status), (b"at_us", now)]))
        else:
            engine.send(DONE + now)
        read(engine.fd, 1)
    finally:
        _exit(status)
