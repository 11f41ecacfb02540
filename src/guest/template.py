"""An interpreter with its imports done, which forks a spare whenever the engine asks."""

from __future__ import annotations

import gc
import os
import sys

import _fumehood
import runner
import script
import spare
import teardown
import validate
from channel import Channel, pack

# Enough for the interpreter to specialise our code here, once, and not in every fork.
WARM_UP_ROUNDS = 12


def warm_up() -> None:
    import failure  # noqa: F401 - loaded once here, and not by each run that fails
    import portable

    validate.rehearse()
    for _ in range(WARM_UP_ROUNDS):
        portable.drive(spare.rehearse({}))
        portable.drive(teardown.drop_modules())
        sys.modules["__main__"] = script.BOOT_MAIN


def prepare(engine: Channel, modules: list[str]) -> None:
    sys.meta_path.insert(0, runner.FigureWatch)
    loaded = []
    if modules:
        import preload

        loaded = preload.load(modules)
        script.preloaded = True
    gc.collect()
    gc.freeze()
    warm_up()
    _fumehood.note_libraries()
    engine.send(pack(b"ready", [(b"module", name.encode()) for name in loaded]))


def fork_spares() -> None:
    """Returns only in a fork, which is confined by then."""
    gc.freeze()
    if not _fumehood.serve():
        os._exit(0)
