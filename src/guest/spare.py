"""A fork of a template, from when it is confined until its program has run or it has a request."""

from __future__ import annotations

import gc
import os
import sys
from _thread import _count as count_other_threads

import _fumehood
import ending
import runner
import script
import validate
from channel import pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any

    from boot import Step, Steps
    from channel import Channel, Frame

READY = pack(b"ready")
REHEARSAL = pack(
    b"run",
    [
        (b"code", b"def f(n):\n    return f'{n * 2.5}'[:0]\nprint(f(1), end='')\n"),
        (b"path", b"/rehearsal.py"),
        (b"path0", b"/"),
        (b"validator", b"warn"),
    ],
)[4:]


def rehearse(rules: Frame) -> Steps:
    """Takes a run's own path, which copies the pages that it writes before anyone is waiting."""
    request = {**unpack(REHEARSAL), **rules}
    code, findings = script.review(request)
    script.verdict(findings)
    added = script.enter(request)
    yield from runner.execute(code, vars(sys.modules["__main__"]))
    ending.can_end_early()
    yield from ending.flush_streams()
    _fumehood.has_work_left(gc)
    _fumehood.flush_c_streams()
    vars(sys.modules["__main__"]).clear()
    del sys.path[: len(added)]
    return 0


def get_ready(engine: Channel, greeting: Frame) -> Steps:
    """Rehearses for as long as no request is waiting."""

    def is_wanted() -> bool:
        return _fumehood.is_readable(engine.fd)

    if script.preloaded:
        import preload

        preload.rehearse(is_wanted)
    if not is_wanted():
        yield from rehearse(greeting)
        engine.is_ours()
    if b"session" in greeting:
        import image  # noqa: F401 - these are about to be needed
        import supervisor  # noqa: F401
    engine.send(READY)
    return 0


def await_request(engine: Channel) -> Generator[Step, BaseException | None, Frame]:
    engine.adopt()
    if script.preloaded:
        import preload

        preload.renew()
    frame = runner.receive(engine)
    if frame[b""] == [b"expect"]:
        yield from get_ready(engine, frame)
    while frame[b""] == [b"expect"]:
        frame = runner.receive(engine)
    return frame


def can_attend() -> bool:
    return not script.preloaded and not getattr(sys.flags, "safe_path", False)


def attending(engine: Channel, found: list[Any]) -> Step:
    """A step that serves a plain request. It comes back only with work left for us, having added
    to `found` either the globals of the program that has run, or a frame that it did not serve.
    It raises what the program raised, or why the frame's code does not compile."""
    start = (
        b" ".join(validate.ALWAYS_WATCHED),
        script.NO_FINDINGS,
        vars(script.new_main("")),
        vars(os.environb)["_data"],
    )
    end = (gc, count_other_threads, runner.WOUND_DOWN, runner.DONE)
    return _fumehood.attend, (engine, found, start, end)
