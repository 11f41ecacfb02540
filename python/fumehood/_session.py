"""Sessions: one sandbox whose variables and files last from step to step."""

from __future__ import annotations

import _thread
import atexit
import os
import weakref
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, Literal

from ._body import Body, Member
from ._busy import OneAtATime
from ._changes import AsyncChanges, Changes, list_changes, list_changes_async
from ._client import Client
from ._closing import Closing
from ._connection import call_blocking, finish
from ._errors import FumehoodError, InvalidRequestError, NotFoundError
from ._forward import AsyncForward, BaseForward, Forward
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
from ._process import AsyncProcess, Process, Terminal, start_members
from ._result import Entry, Isolation, Mark, Result, Snapshot, Stat, StepLimits
from ._shell import AsyncShell, Shell
from ._transport import Request, Transport

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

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


class Session(_BaseSession, Closing):
    """From `Executor.session()`. It ends when closed, dropped or expired."""

    _blocking = True

    def __exit__(self, *exception: object) -> None:
        finish(self._leave(True))

    def close(self) -> None:
        """Kills all that runs in it, and discards its variables and its in-memory files."""
        finish(self._close(True))

    def run(
        self, code: Data, language: str = "python", **options: Unpack[StepRunOptions]
    ) -> Result:
        """As `Executor.run`. With `atomic=True`, a step that fails is undone."""
        return finish(self._run(code, language, options))

    def exec(self, argv: Sequence[StrPath], **options: Unpack[StepExecOptions]) -> Result:
        """As `Executor.exec`, in the folder `cwd` if that is given."""
        return finish(self._exec(argv, options))

    def read_file(self, path: StrPath) -> bytes:
        return finish(self._transfer("GET", path))

    def write_file(self, path: StrPath, content: Data) -> None:
        """Creates or replaces a file of the workspace, and makes the folders above it."""
        finish(self._transfer("PUT", path, as_bytes("content", content)))

    def list_files(self, path: StrPath = "", *, recursive: bool = True) -> list[Entry]:
        """All that lies beneath a folder of the workspace, or only what is directly in it."""
        return finish(self._list_files(path, recursive))

    def upload(self, local: StrPath, path: StrPath) -> None:
        """Copies a file or a folder of yours to `path`, with its modes and links, in constant
        memory. A folder is merged with one that is there."""
        finish(self._upload(local, path))

    def download(self, path: StrPath, local: StrPath) -> list[str]:
        """The other way. It writes nothing outside `local`, and returns warnings about what it
        left out: links that lead out of it, and a .git that is there already."""
        return finish(self._download(path, local))

    def upload_tar(self, archive: IO[bytes], path: StrPath) -> None:
        """As `upload`, from a seekable file with a plain tar, whose entry "." stands for `path`."""
        finish(self._upload_tar(archive, path))

    def download_tar(self, path: StrPath, archive: IO[bytes]) -> None:
        """Writes such a tar, with every link. The code chose what it holds: unpack it with care."""
        finish(self._download_tar(path, archive))

    def stat(self, path: StrPath) -> Stat:
        return finish(self._stat(path))

    def make_dir(self, path: StrPath) -> None:
        """With the folders above it. It may be there already."""
        finish(self._alter("make_dir", path=path))

    def move(self, old: StrPath, new: StrPath) -> None:
        """Renames a file or a folder, in place of a file or an empty folder that is there."""
        finish(self._alter("move", path=old, to=new))

    def remove(self, path: StrPath) -> None:
        """Removes a file, a link, or a folder with all that is in it."""
        finish(self._transfer("DELETE", path))

    def changes(self, *, ignored: bool = False) -> Changes:
        """Under review, what it has changed in the folder. It still works once it is closed."""
        id = finish(self._change_set(True))
        return list_changes(self._client, id, ignored, may_be_spent=True)

    def forward(self, port: int, *, local_port: int = 0) -> Forward:
        """Listens on 127.0.0.1, on any free port, and carries each connection to `port` inside."""
        forward = Forward(self._client.transport, self._route, self._forwards, port, local_port)
        forward._open()
        return forward

    def start(
        self,
        command: str | Sequence[StrPath],
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        tty: Terminal = False,
        metadata: Mapping[str, str] | None = None,
        timeout: float | str | None = None,
        raw_output: bool = False,
    ) -> Process:
        """Starts a program, or a text for bash, beside the steps. No timeout applies but yours."""
        fields = finish(
            self._start(start_members(command, cwd, env, tty, metadata, timeout, raw_output))
        )
        return Process(self._client, self._route, fields)

    def processes(self) -> list[Process]:
        """Those that `start` has started, running or ended, the oldest first."""
        return [Process(self._client, self._route, each) for each in finish(self._processes())]

    def shell(self, name: str = "main") -> Shell:
        """The session's lasting bash of that name. It starts with its first command."""
        return Shell(*self._shell(name))

    def checkpoint(self) -> Mark:
        """Remembers the variables and files as they are now."""
        return finish(self._checkpoint())

    def rollback(self, mark: str) -> list[str]:
        """Goes back to a checkpoint, and returns warnings about what could not be undone."""
        return finish(self._rollback(mark))

    def fork(
        self, n: int = 1, *, reseed: bool = True, metadata: Mapping[str, str] | None = None
    ) -> list[Self]:
        """New sessions, each in a sandbox of its own, with this one's variables and files. Unless
        `reseed` is false, each gets its own random numbers. `warnings` says what each lacks."""
        return finish(self._fork(n, reseed, metadata))

    def snapshot(self) -> Snapshot:
        """Puts its variables and files on disk, for `Executor.session(snapshot=...)`."""
        return finish(self._snapshot())

    def refresh(self) -> None:
        """Asks again for `state` and `workspace`, which a pause changes. It resumes nothing."""
        finish(self._ask_anew(True))

    def pause(self) -> list[str]:
        """Moves it to disk until its next call, and returns warnings about what will not come back.
        While it is paused, it outlives this object and this process."""
        return finish(self._pause())


class AsyncSession(_BaseSession):
    """`Session` for asyncio. Awaiting it, or `async with`, opens it."""

    _blocking = False

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._leave(False)

    async def close(self) -> None:
        await self._close(False)

    async def run(
        self, code: Data, language: str = "python", **options: Unpack[StepRunOptions]
    ) -> Result:
        return await self._run(code, language, options)

    async def exec(self, argv: Sequence[StrPath], **options: Unpack[StepExecOptions]) -> Result:
        return await self._exec(argv, options)

    async def read_file(self, path: StrPath) -> bytes:
        return await self._transfer("GET", path)

    async def write_file(self, path: StrPath, content: Data) -> None:
        await self._transfer("PUT", path, as_bytes("content", content))

    async def list_files(self, path: StrPath = "", *, recursive: bool = True) -> list[Entry]:
        return await self._list_files(path, recursive)

    async def upload(self, local: StrPath, path: StrPath) -> None:
        await self._upload(local, path)

    async def download(self, path: StrPath, local: StrPath) -> list[str]:
        return await self._download(path, local)

    async def upload_tar(self, archive: IO[bytes], path: StrPath) -> None:
        await self._upload_tar(archive, path)

    async def download_tar(self, path: StrPath, archive: IO[bytes]) -> None:
        await self._download_tar(path, archive)

    async def stat(self, path: StrPath) -> Stat:
        return await self._stat(path)

    async def make_dir(self, path: StrPath) -> None:
        await self._alter("make_dir", path=path)

    async def move(self, old: StrPath, new: StrPath) -> None:
        await self._alter("move", path=old, to=new)

    async def remove(self, path: StrPath) -> None:
        await self._transfer("DELETE", path)

    async def changes(self, *, ignored: bool = False) -> AsyncChanges:
        id = await self._change_set(False)
        return await list_changes_async(self._client, id, ignored, may_be_spent=True)

    def forward(self, port: int, *, local_port: int = 0) -> AsyncForward:
        return AsyncForward(self._client.transport, self._route, self._forwards, port, local_port)

    async def start(
        self,
        command: str | Sequence[StrPath],
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        tty: Terminal = False,
        metadata: Mapping[str, str] | None = None,
        timeout: float | str | None = None,
        raw_output: bool = False,
    ) -> AsyncProcess:
        fields = await self._start(
            start_members(command, cwd, env, tty, metadata, timeout, raw_output)
        )
        return AsyncProcess(self._client, self._route, fields)

    async def processes(self) -> list[AsyncProcess]:
        return [AsyncProcess(self._client, self._route, each) for each in await self._processes()]

    def shell(self, name: str = "main") -> AsyncShell:
        return AsyncShell(*self._shell(name))

    async def checkpoint(self) -> Mark:
        return await self._checkpoint()

    async def rollback(self, mark: str) -> list[str]:
        return await self._rollback(mark)

    async def fork(
        self, n: int = 1, *, reseed: bool = True, metadata: Mapping[str, str] | None = None
    ) -> list[Self]:
        return await self._fork(n, reseed, metadata)

    async def snapshot(self) -> Snapshot:
        return await self._snapshot()

    async def refresh(self) -> None:
        await self._ask_anew(False)

    async def pause(self) -> list[str]:
        return await self._pause()
