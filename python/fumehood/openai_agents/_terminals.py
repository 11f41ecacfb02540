"""The commands of `exec_command`, which go on running between a model's turns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from agents.sandbox.errors import PtySessionNotFoundError
from agents.sandbox.session.pty_types import (
    PtyExecUpdate,
    allocate_pty_process_id,
    truncate_text_by_tokens,
)

from .._adapters.commands import kill
from .._adapters.redraws import last_state
from .._adapters.report import cap, exit_code, remarks
from .._errors import InvalidRequestError, NotFoundError
from .._process import Process
from .._session import Session

# The SDK's tool goes by these words.
_NO_INPUT = "stdin is not available for this process"


class Terminals:
    """Each method blocks."""

    def __init__(self, session: Session, max_output: int | None) -> None:
        self._session = session
        self._max_output = max_output
        self._open: dict[int, tuple[Process, bool]] = {}

    def start(
        self, command: str | Sequence[str], env: Mapping[str, str], tty: bool, timeout: float | None
    ) -> int:
        process = self._session.start(command, env=env, tty=tty, timeout=timeout)
        number: int = allocate_pty_process_id(set(self._open))
        self._open[number] = process, tty
        if not tty:
            process.close_stdin()
        return number

    def _find(self, number: int) -> tuple[Process, bool]:
        if found := self._open.get(number):
            return found
        raise PtySessionNotFoundError(session_id=number)

    def wait(self, number: int, seconds: float, typed: str = "") -> None:
        process, tty = self._find(number)
        if typed and not tty:
            raise RuntimeError(_NO_INPUT)
        try:
            with suppress(InvalidRequestError):  # it has ended, as `read` will say
                process.write(typed)
            process.wait(seconds)
        except NotFoundError as error:  # a session remembers only so many that have ended
            self._open.pop(number, None)
            raise PtySessionNotFoundError(session_id=number, cause=error) from error

    def read(self, number: int, max_tokens: int | None) -> PtyExecUpdate:
        process, tty = self._find(number)
        new = process.read()
        text = f"[... {new.dropped} bytes left out ...]\n" if new.dropped else ""
        streams = (new.stdout, new.stderr) if tty else map(last_state, (new.stdout, new.stderr))
        text += "".join(streams)
        result = None if new.running else process.wait()
        if result:
            self._open.pop(number, None)
            text += remarks(result)
        text, tokens = truncate_text_by_tokens(cap(text, self._max_output), max_tokens)
        return PtyExecUpdate(
            process_id=None if result else number,
            output=text.encode(),
            exit_code=exit_code(result, as_shell=True) if result else None,
            original_token_count=tokens,
        )

    def end_all(self) -> None:
        """Returns once none of them can change a file any more."""
        ended, self._open = self._open, {}
        for process, _ in ended.values():
            kill(process)
            with suppress(NotFoundError):
                process.wait()
