"""A session's lifetime and its requests, which the blocking and the asyncio classes share."""

from __future__ import annotations

import _thread
import atexit
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, Literal

from ._body import Body, Member
from ._busy import OneAtATime
from ._client import Client
from ._connection import call_blocking, finish
from ._errors import FumehoodError, InvalidRequestError, NotFoundError
from ._forward import BaseForward
from ._options import (
    Data,
    StepExecOptions,
    StepRunOptions,
    StrPath,
    as_bytes,
    as_path,
    data_member,
    list_member,
    member,
)
from ._result import Entry, Isolation, Mark, Result, Snapshot, Stat, StepLimits
from ._transport import Request, Transport

if TYPE_CHECKING:
    from typing_extensions import Self

_OPEN_OPTIONS = frozenset({"env", "agent_id", "metadata"})
_RESTORE_OPTIONS = ("snapshot", "reseed")

# Sessions on other people's servers, which would outlive this process.
_remote: weakref.WeakSet[_BaseSession] = weakref.WeakSet()


def _quote(path: StrPath) -> str:
    from urllib.parse import quote

    return quote(as_bytes("path", as_path("path", path)), safe="")


def _quote_given(path: StrPath) -> str:
    if not (name := _quote(path)):
        raise InvalidRequestError("path is empty")
    return name


def _local_path(local: StrPath) -> str:
    if not (path := as_path("local", local)):
        raise InvalidRequestError("local is empty")
    return path


async def _delete(transport: Transport, request: Request, blocking: bool) -> None:
    request.patient = False
    with suppress(FumehoodError):  # it has expired, or its server is gone
        await transport.perform(request, blocking=blocking)


def _delete_dropped(transport: Transport, route: str, pid: int) -> None:
    """Called by the garbage collector, which may have interrupted code that holds any lock."""
    if os.getpid() == pid:
        with suppress(RuntimeError):  # the interpreter is exiting
            _thread.start_new_thread(
                finish, (_delete(transport, Request(f"DELETE {route}"), True),)
            )


@atexit.register
def _close_remote() -> None:
    for session in list(_remote):
        finish(session._close(True, session._drop_query))


class _BaseSession:
    _blocking: bool

    def __init__(
        self,
        client: Client,
        options: Mapping[str, Any],
        id: str | None = None,
        family: weakref.WeakSet[_BaseSession] | None = None,
    ) -> None:
        """With `id` it attaches to a session, which it then ends only when told to. `family` is
        its executor's sessions, which it and its forks join."""
        if id is not None and not (isinstance(id, str) and id):
            raise InvalidRequestError(f"id must be a session's id, not {id!r}")
        if id and (given := [name for name, value in options.items() if value is not None]):
            raise InvalidRequestError(f"{given[0]} is for a new session, and can't go with id")
        self._attached_to = id
        self._client = client
        self._options = options
        self._opened: dict[str, Any] | None = None
        self._closed = False
        self._forwards: set[BaseForward] = set()
        self._steps = OneAtATime(self._blocking)
        self._shells: dict[str, OneAtATime] = {}
        self._drop_query = ""
        self._has_moved = False
        self._family = weakref.WeakSet() if family is None else family
        self._family.add(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id if self._opened else 'not yet open'}>"

    @property
    def id(self) -> str:
        return str(self._description()["session_id"])

    @property
    def state(self) -> Literal["running", "paused"]:
        """As this object last knew it."""
        return "paused" if self._description().get("state") == "paused" else "running"

    @property
    def warnings(self) -> list[str]:
        """Of a fork, or one that was restored or is paused: what did not come along."""
        return list(self._description().get("warnings", ()))

    @property
    def state_lost(self) -> bool:
        """It is a fork or was restored, and has the files but not the variables."""
        return bool(self._description().get("state_lost"))

    @property
    def metadata(self) -> dict[str, str]:
        """What it was opened with. Each of its audit records has these pairs."""
        return dict(self._description().get("metadata", {}))

    @property
    def isolation(self) -> Isolation:
        return Isolation(self._description()["isolation"])

    @property
    def workspace(self) -> str:
        """Its path, as the code sees it."""
        return str(self._description()["workspace"])

    @property
    def has_work_dir(self) -> bool:
        """Whether the workspace is a host folder."""
        return bool(self._description()["has_work_dir"])

    @property
    def limits(self) -> StepLimits:
        return StepLimits(self._description()["limits"])

    def detach(self) -> None:
        """Lets it outlive this object, as if that had only attached. `close` still ends it."""
        if not self._attached_to:
            self._attached_to = self.id
            self._finalizer.detach()
            _remote.discard(self)

    def _description(self) -> dict[str, Any]:
        if self._opened is None:
            raise InvalidRequestError("the session is not open: await it, or use `async with`")
        return self._opened

    def _route(self) -> str:
        if self._closed:
            raise NotFoundError("the session is closed")
        if self._description().get("state") == "paused":  # the call will resume it
            self._description()["state"] = "running"
            self._has_moved = True
        return self._path

    async def _open(self) -> None:
        if self._opened is not None:
            return
        client = self._client
        if self._attached_to:
            line = f"GET /v1/sessions/{_quote(self._attached_to)}"
            self._adopt(await client.call(line, client.whereabouts(), "session_id", self._blocking))
            return
        options = {name: value for name, value in self._options.items() if value is not None}
        members = [member(name, options.pop(name)) for name in _RESTORE_OPTIONS if name in options]
        whole = [*client.policy.members(), *members, *client.common_members(options, _OPEN_OPTIONS)]
        self._adopt(await client.call("POST /v1/sessions", whole, "session_id", self._blocking))
        self._own()

    def _own(self) -> Self:
        transport = self._client.transport
        self._pid = os.getpid()
        self._finalizer = weakref.finalize(
            self, _delete_dropped, transport, self._path + self._drop_query, self._pid
        )
        self._finalizer.atexit = False
        if not transport.is_private:
            _remote.add(self)
        return self

    async def _refresh(self, blocking: bool) -> None:
        """A session that was paused goes on in another sandbox, with another change set."""
        self._has_moved = False
        with suppress(FumehoodError):  # it has ended, and what we know stays true
            await self._ask_anew(blocking)

    async def _ask_anew(self, blocking: bool) -> None:
        known, client = self._description(), self._client
        known.update(
            await client.call(f"GET {self._path}", client.whereabouts(), "session_id", blocking)
        )

    async def _change_set(self, blocking: bool) -> str | None:
        if self._description().get("change_set") and not self._closed:
            await self._refresh(blocking)
        return self._description().get("change_set")

    def _adopt(self, description: dict[str, Any]) -> Self:
        self._opened = description
        self._path = f"/v1/sessions/{_quote(self.id)}"
        return self

    async def _close_forwards(self, blocking: bool) -> None:
        for forward in list(self._forwards):
            await call_blocking(forward._close, blocking=blocking)

    async def _leave(self, blocking: bool) -> None:
        await (self._close_forwards if self._attached_to else self._close)(blocking)

    async def _close(self, blocking: bool, query: str = "") -> None:
        if self._opened:
            await self._change_set(blocking)
        self._closed = True
        await self._close_forwards(blocking)
        # A forked child leaves its parent's session alone.
        if self._opened and (
            self._attached_to or (self._finalizer.detach() and os.getpid() == self._pid)
        ):
            request = Request(f"DELETE {self._path}{query}")
            with self._client.span(request):
                await _delete(self._client.transport, request, blocking)

    async def _step(self, verb: str, members: list[Member], options: Mapping[str, Any]) -> Result:
        known = StepRunOptions if verb == "run" else StepExecOptions
        members += self._client.option_members(options, known.__optional_keys__)
        line = f"POST {self._route()}/{verb}"
        result = await self._steps.call(
            lambda: self._client.execute(line, members.copy(), options, self._blocking)
        )
        if self._has_moved:
            await self._refresh(self._blocking)
        return result

    async def _call(self, verb: str, members: Sequence[Member], expected: str) -> dict[str, Any]:
        line = f"POST {self._route()}/{verb}"
        return await self._steps.call(
            lambda: self._client.call(line, members, expected, self._blocking)
        )

    async def _run(self, code: Data, language: str, options: Mapping[str, Any]) -> Result:
        members: list[Member] = [data_member("code", code), member("language", language)]
        return await self._step("run", members, options)

    async def _exec(self, argv: Sequence[StrPath], options: Mapping[str, Any]) -> Result:
        return await self._step("exec", [list_member("argv", argv)], options)

    async def _transfer(self, method: str, path: StrPath, content: bytes = b"") -> bytes:
        line = f"{method} {self._route()}/files/{_quote_given(path)}"
        request = Request(line, Body([content], "application/octet-stream"))
        return await self._client.perform(request, self._blocking)

    async def _upload(self, local: StrPath, path: StrPath) -> None:
        from ._transfer import upload

        route = f"{self._route()}/archive?path={_quote_given(path)}"
        await upload(self._client, route, _local_path(local), self._blocking)

    async def _download(self, path: StrPath, local: StrPath) -> list[str]:
        from ._transfer import download

        route = f"{self._route()}/archive?path={_quote_given(path)}"
        return await download(self._client, route, _local_path(local), self._blocking)

    async def _upload_tar(self, archive: IO[bytes], path: StrPath) -> None:
        from ._transfer import upload_tar

        route = f"{self._route()}/archive?path={_quote_given(path)}"
        await upload_tar(self._client, route, archive, self._blocking)

    async def _download_tar(self, path: StrPath, archive: IO[bytes]) -> None:
        from ._transfer import download_tar

        route = f"{self._route()}/archive?path={_quote_given(path)}"
        await download_tar(self._client, route, archive, self._blocking)

    async def _stat(self, path: StrPath) -> Stat:
        line = f"GET {self._route()}/stat?path={_quote_given(path)}"
        return Stat(await self._client.call(line, None, "type", self._blocking))

    async def _alter(self, verb: str, **paths: StrPath) -> None:
        query = "&".join(f"{name}={_quote_given(path)}" for name, path in paths.items())
        await self._client.perform(Request(f"POST {self._route()}/{verb}?{query}"), self._blocking)

    async def _list_files(self, path: StrPath, recursive: bool) -> list[Entry]:
        line = f"GET {self._route()}/files?path={_quote(path)}"
        line += "" if recursive else "&recursive=false"
        answer = await self._client.call(line, None, "files", self._blocking)
        if answer.get("truncated"):
            raise InvalidRequestError(f"there is too much beneath {path!r}: list a smaller folder")
        return [Entry(entry) for entry in answer["files"]]

    async def _start(self, members: list[Member]) -> dict[str, Any]:
        line = f"POST {self._route()}/processes"
        return await self._client.call(line, members, "process_id", self._blocking)

    async def _processes(self) -> list[dict[str, Any]]:
        line = f"GET {self._route()}/processes"
        return list((await self._client.call(line, None, "processes", self._blocking))["processes"])

    def _shell(self, name: str) -> tuple[Client, Callable[[], str], OneAtATime]:
        if not isinstance(name, str) or not name.strip("."):
            raise InvalidRequestError(f"{name!r} can't be a shell's name")
        commands = self._shells.setdefault(name, OneAtATime(self._blocking))
        quoted = _quote(name)
        return self._client, lambda: f"{self._route()}/shells/{quoted}", commands

    async def _checkpoint(self) -> Mark:
        answer = await self._call("checkpoint", [], "mark")
        mark = Mark(answer["mark"])
        mark.warnings = answer.get("warnings", [])
        return mark

    async def _rollback(self, mark: str) -> list[str]:
        answer = await self._call("rollback", [member("mark", mark)], "warnings")
        return list(answer["warnings"])

    async def _fork(self, n: int, reseed: bool, metadata: Mapping[str, str] | None) -> list[Self]:
        if isinstance(n, bool) or not isinstance(n, int) or n < 1:
            raise InvalidRequestError(f"n must be 1 or more, not {n!r}")
        members: list[Member] = [member("count", n), member("reseed", reseed)]
        members += self._client.option_members({"metadata": metadata}, _OPEN_OPTIONS)
        answer = await self._call("fork", members, "sessions")
        kind, client, family = type(self), self._client, self._family
        return [kind(client, {}, None, family)._adopt(each)._own() for each in answer["sessions"]]

    async def _snapshot(self) -> Snapshot:
        return Snapshot(await self._call("snapshot", [], "snapshot_id"))

    async def _pause(self) -> list[str]:
        self._adopt(await self._call("pause", [], "session_id"))
        self._drop_query = "?keep_paused=1"
        if not self._attached_to and self._finalizer.detach():
            self._own()
        return self.warnings
