"""What takes one call at a time: a session, or a lasting shell."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable

from ._connection import T, sleep
from ._errors import FumehoodError

_BUSY = 409
_STOPPING_S = 15


class OneAtATime:
    def __init__(self, blocking: bool) -> None:
        self._blocking = blocking
        self._busy_until = 0.0

    async def call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """A call that we walked away from, as after Ctrl-C, takes a moment to stop. Only then is a
        refusal as busy out."""
        while True:
            try:
                answer = await attempt()
            except FumehoodError as error:
                if error.status != _BUSY or time.monotonic() > self._busy_until:
                    raise
            except BaseException:
                self._busy_until = time.monotonic() + _STOPPING_S
                raise
            else:
                self._busy_until = 0.0
                return answer
            await sleep(0.01, blocking=self._blocking)
