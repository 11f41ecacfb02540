"""Each call under way holds a connection. Those of a burst wait here, where they hold nothing."""

from __future__ import annotations

import os
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ._connection import T

if TYPE_CHECKING:
    import asyncio

_WIDEST = 1024

# A call from within `on_output` must not wait for the turn that its own run holds.
_has_turn = ContextVar("fumehood_has_turn", default=False)
_of_threads: dict[object, threading.Semaphore] = {}
_of_loops: dict[object, _LoopTurns] = {}


def _width() -> int:
    """A quarter of our descriptors. Our own engine has at least as many, and its runs need most."""
    descriptors = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return max(1, min(_WIDEST, descriptors // 4)) if descriptors > 0 else _WIDEST // 4


class _LoopTurns:
    def __init__(self) -> None:
        import asyncio

        self.semaphore: asyncio.Semaphore = asyncio.Semaphore(_width())
        self.callers = 0


async def in_turn(kind: object, call: Callable[[], Awaitable[T]], *, blocking: bool) -> T:
    """Calls of one `kind` share their turns."""
    if _has_turn.get():
        return await call()
    if blocking:
        with _of_threads.get(kind) or _of_threads.setdefault(kind, threading.Semaphore(_width())):
            return await _holding(call)
    import asyncio

    key = kind, asyncio.get_running_loop()
    turns = _of_loops.get(key) or _of_loops.setdefault(key, _LoopTurns())
    turns.callers += 1
    try:
        async with turns.semaphore:
            return await _holding(call)
    finally:
        turns.callers -= 1
        if not turns.callers:
            del _of_loops[key]


async def _holding(call: Callable[[], Awaitable[T]]) -> T:
    _has_turn.set(True)
    try:
        return await call()
    finally:
        _has_turn.set(False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_of_threads.clear)
