"""Sessions: one sandbox whose variables and files last from step to step."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from ._changes import AsyncChanges, Changes, list_changes, list_changes_async
from ._closing import Closing
from ._connection import finish
from ._forward import AsyncForward, Forward
from ._options import (
    Data,
    StepExecOptions,
    StepRunOptions,
    StrPath,
    as_bytes,
)
from ._process import AsyncProcess, Process, Terminal, start_members
from ._result import Entry, Mark, Result, Snapshot, Stat
from ._session_calls import _BaseSession
from ._shell import AsyncShell, Shell

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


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
