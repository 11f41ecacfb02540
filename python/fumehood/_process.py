"""Processes that run beside a session's steps."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ._body import Member, json_body
from ._client import Client
from ._connection import finish
from ._errors import InvalidRequestError
from ._options import Data, StrPath, as_bytes, data_member, list_member, member
from ._result import Record, Result
from ._transport import Request

Terminal = bool | tuple[int, int]

# One call waits no longer than this, so that no proxy takes it for dead.
_PATIENCE_S = 20
_WRITE_SIZE = 2**19
_DEFAULT_SIZE = (80, 24)
_STREAMS = ("stdout", "stderr")


class ProcessOutput(Record):
    """What a process has printed since the last read."""

    __slots__ = ()
    stdout: str
    stderr: str
    dropped: int  # bytes before these, for which there was no room
    running: bool


def _size_member(size: object) -> bytes:
    if not isinstance(size, (tuple, list)) or len(size) != len(_DEFAULT_SIZE):
        raise InvalidRequestError("tty must be True, False or (columns, rows)")
    return member("tty", {"columns": size[0], "rows": size[1]})


def start_members(
    command: str | Sequence[StrPath],
    cwd: StrPath | None,
    env: Mapping[str, str] | None,
    tty: Terminal,
    metadata: Mapping[str, str] | None,
    timeout: float | str | None,
    raw_output: bool,
) -> list[Member]:
    what = (
        data_member("code", command) if isinstance(command, str) else list_member("argv", command)
    )
    members: list[Member] = [what, member("cwd", cwd), member("env", env)]
    if metadata is not None:
        members.append(member("metadata", metadata))
    if tty:
        members.append(_size_member(_DEFAULT_SIZE if tty is True else tty))
    if timeout is not None:
        members.append(member("timeout", timeout))
    if raw_output:
        members.append(member("raw_output", True))
    return members


def _waits(timeout: float | None) -> Iterator[bytes]:
    """The member `wait` for each call that fits into the timeout, and for one at least."""
    if timeout is not None and not (isinstance(timeout, (int, float)) and timeout >= 0):
        raise InvalidRequestError("timeout must be None, or 0 or more seconds")
    left = float("inf") if timeout is None else timeout
    deadline = time.monotonic() + left
    while left > _PATIENCE_S:
        yield member("wait", _PATIENCE_S)
        left = max(0, deadline - time.monotonic())
    yield member("wait", left)


class _BaseProcess:
    _blocking: bool

    def __init__(self, client: Client, route: Callable[[], str], fields: dict[str, Any]) -> None:
        """`route` gives its session's, and keeps that open for as long as this lives."""
        self.id: str = fields["process_id"]
        self.command: str = fields["command"]
        self._client = client
        self._session_route = route
        self._running: bool = fields["running"]
        self._result: Result | None = None
        # Ours to keep, so that an answer which is lost on the way loses no output.
        self._offsets = [member(f"{name}_offset", 0) for name in _STREAMS]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r}, command={self.command!r})"

    def _route(self) -> str:
        return f"{self._session_route()}/processes/{self.id}"

    async def _ask(self, verb: str, members: list[bytes]) -> dict[str, Any]:
        line = f"POST {self._route()}/{verb}"
        answer = await self._client.call(line, members, "running", self._blocking)
        self._running = answer["running"]
        return answer

    async def _tell(self, verb: str, *members: bytes) -> None:
        request = Request(f"POST {self._route()}/{verb}", json_body(members))
        await self._client.perform(request, self._blocking)

    async def _read(self, timeout: float | None) -> ProcessOutput:
        for wait in _waits(timeout):
            answer = await self._ask("read", [wait, *self._offsets])
            if answer["stdout"] or answer["stderr"] or answer["dropped"] or not answer["running"]:
                break
        names = (f"{name}_offset" for name in _STREAMS)
        self._offsets = [member(name, answer.pop(name)) for name in names]
        return ProcessOutput(answer)

    async def _wait(self, timeout: float | None) -> Result | None:
        for wait in _waits(timeout):
            if self._result is None and (fields := (await self._ask("wait", [wait]))["result"]):
                self._result = Result(fields)
            if self._result is not None:
                break
        return self._result

    async def _write(self, data: Data) -> None:
        content = as_bytes("data", data)
        for start in range(0, len(content), _WRITE_SIZE):
            piece = data_member("stdin", content[start : start + _WRITE_SIZE])
            await self._tell("write", piece, member("wait", _PATIENCE_S))

    async def _close_stdin(self) -> None:
        await self._tell("write", member("close", True), member("wait", _PATIENCE_S))


class Process(_BaseProcess):
    """From `Session.start()` or `Session.processes()`. Dropping it leaves the process running."""

    _blocking = True

    @property
    def running(self) -> bool:
        if self._running:
            answer = finish(self._client.call(f"GET {self._route()}", None, "running", True))
            self._running = answer["running"]
        return self._running

    def read(self, timeout: float | None = 0) -> ProcessOutput:
        """What this handle has not read yet. If there is none, waits for some, or for the end."""
        return finish(self._read(timeout))

    def write(self, data: Data) -> None:
        """Raises BusyError if its input stays full for 20 seconds."""
        finish(self._write(data))

    def close_stdin(self) -> None:
        """On a terminal, this types Ctrl-D."""
        finish(self._close_stdin())

    def signal(self, number: int) -> None:
        """To its whole process group. Does nothing once it has ended."""
        finish(self._tell("signal", member("signal", number)))

    def resize(self, columns: int, rows: int) -> None:
        finish(self._tell("resize", _size_member((columns, rows))))

    def wait(self, timeout: float | None = None) -> Result | None:
        """Its result, with its output from the start; or None if it still runs at the timeout."""
        return finish(self._wait(timeout))


class AsyncProcess(_BaseProcess):
    """`Process` for asyncio."""

    _blocking = False

    @property
    def running(self) -> bool:
        """As of the last `read` or `wait`, since a property can't ask: `await wait(0)` does."""
        return self._running

    async def read(self, timeout: float | None = 0) -> ProcessOutput:
        return await self._read(timeout)

    async def write(self, data: Data) -> None:
        await self._write(data)

    async def close_stdin(self) -> None:
        await self._close_stdin()

    async def signal(self, number: int) -> None:
        await self._tell("signal", member("signal", number))

    async def resize(self, columns: int, rows: int) -> None:
        await self._tell("resize", _size_member((columns, rows)))

    async def wait(self, timeout: float | None = None) -> Result | None:
        return await self._wait(timeout)
