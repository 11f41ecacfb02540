"""One run, from the engine's request to its last frame."""

from __future__ import annotations

import gc
import sys
from posix import _exit, read
from time import monotonic_ns

import _fumehood
import ending
import script
from channel import ENGINE_FD, Channel, first, pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from boot import Steps
    from channel import Frame

READY = pack(b"ready")
# The frame of a program that succeeded, but for the digits of its time.
DONE = pack(b"done", [(b"exit_code", b"0"), (b"at_us", bytes(18))])[:-18]


class FigureWatch:
    """A finder that finds nothing. It is how figures cost nothing until they are drawn."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name not in ("matplotlib.pyplot", "plotly.io._renderers"):
            return None
        import figures

        return figures.watched_spec(name, path, FigureWatch)


def main(excepthook: Any, warm: bool) -> Steps:
    """Returns the exit status, or minus a signal, if the interpreter is to end in its own way."""
    sys.excepthook = excepthook
    ending.forget_last_error()
    engine = ending.engine = Channel(ENGINE_FD)
    request = None
    if warm:
        import template

        request = yield from template.ready_spare(engine)
        engine.send(READY)
    else:
        sys.meta_path.insert(0, FigureWatch)
    while request is None or request[b""] == [b"expect"]:
        request = receive(engine)
    if request[b""] == [b"session"]:
        import supervisor

        return (yield from supervisor.main(engine, request, warm))
    steps = run(engine, request, warm)
    gc.freeze()  # all that exists by now is ours, not the program's
    return (yield from steps)


def run(engine: Channel, request: Frame, warm: bool) -> Steps:
    if b"fonts" in request and "matplotlib" not in sys.modules:
        import fonts

        fonts.send(engine)
    code, findings = script.review(request)
    engine.send(script.verdict(findings))
    mode = first(request, b"validator")
    if mode == b"only" or (findings and mode == b"block"):
        finish(engine, 0)
    folders = script.enter(request)
    preloaded = warm and adapt_template(folders)
    status = yield from ending.execute(code, vars(sys.modules["__main__"]))
    yield from ending.wind_down()
    if status < 0 or not ending.can_end_early() or not engine.is_ours():
        return status
    if (yield from ending.flush_streams()):
        status = ending.FLUSH_FAILED
    if preloaded or ending.has_work_left():
        import teardown

        yield from teardown.drop_modules()
        if not engine.is_ours():
            return status
    _fumehood.end_c_runtime()
    finish(engine, status)


def adapt_template(folders: list[str]) -> bool:
    import template

    return template.adapt(folders)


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
