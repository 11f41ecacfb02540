"""Where a cold interpreter, or a fork of a template, waits to become a run or a session."""

from __future__ import annotations

import gc
import sys

import ending
import runner
from channel import ENGINE_FD, Channel, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from boot import Steps
    from channel import Frame


def serve(engine: Channel, request: Frame, refusal: BaseException | None = None) -> Steps:
    if request[b""] == [b"session"]:
        import supervisor

        return (yield from supervisor.main(engine, request))
    gc.freeze()  # all that exists by now is ours, not the program's
    return (yield from runner.run(engine, request, refusal))


def serve_warm(engine: Channel, modules: list[str]) -> Steps:
    import spare
    import template

    template.prepare(engine, modules)
    if not spare.can_attend():
        template.fork_spares()
        return (yield from serve(engine, (yield from spare.await_request(engine))))
    found: list[Any] = []
    attend = spare.attending(engine, found)
    template.fork_spares()
    while True:
        error = yield attend
        if isinstance(found[0], dict):
            status = yield from runner.settle(error, found.pop())
            del error  # its traceback holds the program's objects
            return (yield from runner.conclude(engine, status, False))
        frame = unpack(found.pop()[4:])
        if frame[b""] != [b"expect"]:
            return (yield from serve(engine, frame, error))
        yield from spare.get_ready(engine, frame)
        gc.freeze()


def main(excepthook: Any, warm: bool, modules: list[str]) -> Steps:
    """Returns the exit status, or minus a signal, if the interpreter is to end in its own way."""
    sys.excepthook = excepthook
    ending.forget_last_error()
    engine = ending.engine = Channel(ENGINE_FD)
    if warm:
        return (yield from serve_warm(engine, modules))
    sys.meta_path.insert(0, runner.FigureWatch)
    return (yield from serve(engine, runner.receive(engine)))
