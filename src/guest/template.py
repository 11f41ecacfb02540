"""An interpreter with its imports done, which forks a spare whenever the engine asks."""

from __future__ import annotations

import gc
import os
import sys

import _fumehood
import ending
import runner
import script
import teardown
import validate
from channel import ENGINE_FD, Channel, pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator

    from boot import Step, Steps
    from channel import Frame

# Enough for the interpreter to specialise our code here, once, and not in every fork.
WARM_UP_ROUNDS = 12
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
    ending.has_work_left()
    _fumehood.flush_c_streams()
    vars(sys.modules["__main__"]).clear()
    del sys.path[: len(added)]
    return 0


def warm_up() -> None:
    import failure  # noqa: F401 - loaded once here, and not by each run that fails
    import portable

    validate.rehearse()
    for _ in range(WARM_UP_ROUNDS):
        portable.drive(rehearse({}))
        portable.drive(teardown.drop_modules())
        sys.modules["__main__"] = script.BOOT_MAIN


def serve(modules: list[str]) -> None:
    """Returns only in a fork, which is confined by then."""
    sys.meta_path.insert(0, runner.FigureWatch)
    loaded = []
    if modules:
        import preload

        loaded = preload.load(modules)
        script.preloaded = True
    gc.collect()
    gc.freeze()
    warm_up()
    gc.freeze()
    _fumehood.note_libraries()
    Channel(ENGINE_FD).send(pack(b"ready", [(b"module", name.encode()) for name in loaded]))
    if not _fumehood.serve():
        os._exit(0)


def ready_spare(engine: Channel) -> Generator[Step, BaseException | None, Frame | None]:
    """Rehearses for as long as no request is waiting. Returns one if it has been read."""

    def is_wanted() -> bool:
        return _fumehood.is_readable(engine.fd)

    frame = runner.receive(engine) if is_wanted() else None
    is_request = frame is not None and frame[b""] != [b"expect"]
    if script.preloaded:
        import preload

        preload.renew()
        if not is_request:
            preload.rehearse(is_wanted)
    if is_request:
        return frame
    if not is_wanted():
        yield from rehearse(frame or {})
        engine.is_ours()
    if frame and b"session" in frame:
        import image  # noqa: F401 - these are about to be needed
        import supervisor  # noqa: F401
    return None
