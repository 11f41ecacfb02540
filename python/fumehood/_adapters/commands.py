"""A session for frameworks that run commands side by side, and hold a sandbox by its id."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import cast

from .._cancel import Cancellation
from .._errors import (
    BusyError,
    ConnectionLostError,
    FumehoodError,
    InvalidRequestError,
    NotFoundError,
)
from .._executor import Executor
from .._options import StrPath
from .._process import Process
from .._result import Result
from .._session import Session
from .settings import Settings

_SIGKILL = 9  # the sandbox's, which this system may lack
_OUTPUT = "10MiB"  # these frameworks want output whole, so more than a policy's default
_AT_ONCE = 16  # well within the processes that a session may run, and that it remembers
_IN_A_STEP = 409
_PATIENCE_S = 120


def unmirrored_executor(settings: Settings, work_dir: StrPath | None) -> Executor:
    """A mirror goes by the files that each step lists, and a process lists none."""
    if work_dir is not None and settings.url is not None:
        raise InvalidRequestError("work_dir is a folder of this machine, and can't go with a url")
    keys = {"limits.output": _OUTPUT} if settings.leaves_open("limits.output") else None
    return settings.executor(work_dir, keys=keys)


def current_workspace(session: Session) -> str:
    """Resumes it if it is paused, which at the landlock level gives the workspace another path."""
    session.refresh()
    if session.state == "paused":
        session.stat(".")
        session.refresh()
    return session.workspace


def kill(process: Process) -> None:
    with suppress(FumehoodError):  # it has ended with its session
        process.signal(_SIGKILL)


def _await_end(process: Process, cancel: Cancellation) -> Result:
    def stop() -> None:  # called on an event loop
        threading.Thread(target=kill, args=(process,), daemon=True).start()

    if not cancel._subscribe(stop):
        kill(process)
    try:
        process.close_stdin()
        return cast(Result, process.wait())
    finally:
        cancel._unsubscribe(stop)


class Commands:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._room = threading.Semaphore(_AT_ONCE)

    def run(
        self,
        command: str | Sequence[str],
        env: Mapping[str, str] | None,
        timeout: float | None,
        cancel: Cancellation,
        *,
        raw_output: bool = False,
    ) -> Result:
        """A model may have picked `timeout`, so it can shorten the policy's but never lift it.
        Raises NotFoundError if the session has ended, before the command or during it."""
        session = self.session
        bounds = [bound for bound in (timeout, session.limits.timeout) if bound is not None]
        timeout = max(min(bounds), 0.001) if bounds else None
        with self._room:
            if cancel.cancelled:
                raise CancelledError
            process = session.start(command, env=env, timeout=timeout, raw_output=raw_output)
            try:
                result = _await_end(process, cancel)
            except NotFoundError as error:
                session.stat(".")
                raise ConnectionLostError(f"the command ran, but {error}") from error
        if result.signal or result.status not in ("ok", "error"):
            session.stat(".")
        return result

    def step(self, call: Callable[[Session], Result]) -> Result:
        """Waits its turn, since other objects and processes may be using the session too."""
        deadline = time.monotonic() + _PATIENCE_S
        while True:
            try:
                return call(self.session)
            except BusyError as error:
                if error.status != _IN_A_STEP or time.monotonic() > deadline:
                    raise
            time.sleep(0.02)
