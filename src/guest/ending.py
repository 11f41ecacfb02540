"""Ends a program as the interpreter would, but only for what the program made.

Py_Finalize() would also take apart all that a template holds, which costs more than most runs.
The steps here and in teardown.py are its steps, and runner.py takes them in its order.
"""

from __future__ import annotations

import sys
from _thread import _count as count_other_threads

import _fumehood

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from boot import Steps
    from channel import Channel

FLUSH_FAILED = 120
LAST_ERROR = ("last_type", "last_value", "last_traceback", "last_exc")

# Where failures and outputs go, if this process is the one to send them.
engine: Channel | None = None


def tell_engine(frame: bytes) -> None:
    if engine and engine.is_ours():
        engine.send(frame)


def forget_last_error() -> None:
    for name in LAST_ERROR:
        vars(sys).pop(name, None)


def complain(*parts: object) -> None:
    if getattr(sys, "stderr", None):
        print(*parts, file=sys.stderr)


def details(error: BaseException) -> tuple[Any, ...]:
    return type(error), error, error.__traceback__


def can_end_early() -> bool:
    """Only the interpreter itself can stop daemon threads before their modules go."""
    return _fumehood.can_end_early() and not count_other_threads()


def flush(stream: Any) -> None:
    if stream is not None and not getattr(stream, "closed", False):
        stream.flush()


def flush_quietly(names: tuple[str, ...]) -> Steps:
    for name in names:
        yield flush, (getattr(sys, name, None),)
    return 0


def flush_streams() -> Steps:
    """Returns 1 if output was lost."""
    stdout = getattr(sys, "stdout", None)
    error = yield flush, (stdout,)
    if error is not None:
        yield complain, (f"Exception ignored in: {stdout!r}",)
        yield sys.__excepthook__, (type(error), error.with_traceback(None), None)
    other_error = yield flush, (getattr(sys, "stderr", None),)
    return int(error is not None or other_error is not None)
