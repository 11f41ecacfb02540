"""Where a cold interpreter, or a fork of a template, waits to become a run or a session."""

from __future__ import annotations

import gc
import sys

import ending
import runner
from channel import ENGINE_FD, Channel, pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from boot import Steps

READY = pack(b"ready")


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
        sys.meta_path.insert(0, runner.FigureWatch)
    while request is None or request[b""] == [b"expect"]:
        request = runner.receive(engine)
    if request[b""] == [b"session"]:
        import supervisor

        return (yield from supervisor.main(engine, request))
    steps = runner.run(engine, request)
    gc.freeze()  # all that exists by now is ours, not the program's
    return (yield from steps)
