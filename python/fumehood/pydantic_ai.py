"""A workspace for Pydantic AI: `Agent(model, capabilities=[FumehoodWorkspace()])`."""

from __future__ import annotations

import errno
import posixpath
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    Workspace,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)
from pydantic_ai.workspaces.protocol import validate_timeout

from ._adapters import transfer
from ._adapters.commands import Commands, current_workspace, unmirrored_executor
from ._adapters.places import Place, is_within, locate, locate_name, name_in, os_error
from ._adapters.report import exit_code, remarks
from ._adapters.settings import SandboxOptions, Settings
from ._adapters.threads import in_thread
from ._adapters.transfer import READ_MAX
from ._cancel import Cancellation
from ._errors import InvalidRequestError, NotFoundError
from ._executor import Executor
from ._result import Entry, Result
from ._session import Session

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["FumehoodWorkspace", "FumehoodWorkspaceBackend"]

T = TypeVar("T")

_PROVIDER = "fumehood"
_MOVE = 'mkdir -p -- "${2%/*}/" && exec mv -fT -- "$1" "$2"'
_COPY = 'mkdir -p -- "${2%/*}/" && exec cp -RPpT --remove-destination -- "$1" "$2"'


def _executor(work_dir: Path | str | None, options: SandboxOptions) -> Executor:
    folder = None if work_dir is None else Path(work_dir).expanduser().absolute()
    return unmirrored_executor(Settings(**options), folder)


class FumehoodWorkspaceBackend:
    """One fumehood session: that of `ref`, or a new one, opened on first use. It lasts until
    `close`; with `detach=False`, only as long as this object. It also takes `profile`, `policy`,
    `agent_id`, `url`, `token` and `ssl_context`."""

    def __init__(
        self,
        ref: WorkspaceRef | None = None,
        *,
        work_dir: Path | str | None = None,
        env: Mapping[str, str] | None = None,
        detach: bool = True,
        **options: Unpack[SandboxOptions],
    ) -> None:
        self._begin(ref, _executor(work_dir, options), dict(env or {}), detach)

    def _begin(
        self, ref: WorkspaceRef | None, executor: Executor, env: dict[str, str], detach: bool
    ) -> None:
        if ref is not None and ref.provider != _PROVIDER:
            raise InvalidRequestError(f"ref is a workspace of {ref.provider!r}, not of fumehood")
        self._ref = ref
        self._executor = executor
        self._env = env
        self._detach = detach
        self._lock = threading.Lock()
        self._commands: Commands | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    @property
    def _outside(self) -> Workspace:
        """Pydantic AI makes file operations of commands, for a backend that has only those."""
        return Workspace(SimpleNamespace(ref=None, run=self.run, working_dir=self.working_dir))

    async def session(self) -> Session:
        """For what Pydantic AI has no word for: ports, checkpoints, changes under review."""
        return await self._call(lambda commands, _: commands.session)

    async def pause(self) -> list[str]:
        """Puts the session on disk, where its ref finds it from any later process. Returns what
        did not go along, such as running processes."""
        return await self._call(lambda commands, _: commands.session.pause())

    async def close(self) -> None:
        """Ends the session, for every backend that has its ref."""
        if self._ref is not None or self._lock.locked():
            with suppress(WorkspaceUnavailableError):
                await self._call(lambda commands, _: commands.session.close())

    def _connect(self) -> Commands:
        with self._lock:
            if self._commands is None:
                session = self._executor.session(id=self._ref.id if self._ref else None)
                if self._detach:
                    session.detach()
                self._ref = WorkspaceRef(provider=_PROVIDER, id=session.id)
                self._commands = Commands(session)
            return self._commands

    async def _call(self, work: Callable[[Commands, Cancellation], T]) -> T:
        try:
            return await in_thread(lambda cancel: work(self._connect(), cancel))
        except NotFoundError as error:
            raise WorkspaceUnavailableError(str(error)) from error

    async def _locate(self, path: str) -> Place | None:
        return await self._call(lambda commands, _: locate(commands.session, path))

    async def _run(
        self, command: str | Sequence[str], env: Mapping[str, str] | None, timeout: float | None
    ) -> Result:
        whole = {**self._env, **(env or {})}
        return await self._call(lambda each, cancel: each.run(command, whole, timeout, cancel))

    async def working_dir(self) -> str:
        return await self._call(lambda commands, _: current_workspace(commands.session))

    async def run(
        self,
        command: str | Sequence[str],
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        validate_timeout(timeout)
        if isinstance(command, str) != shell:
            raise TypeError("a string needs shell=True, and a list of arguments shell=False")
        result = await self._run(command, env, timeout)
        so_far = {"stdout": result.stdout, "stderr": result.stderr}
        if result.status == "timeout":
            raise WorkspaceTimeoutError(str(result.message), **so_far)
        if result.truncated:
            limit = (await self.session()).limits.output or 0
            message = f"the command printed more than limits.output, which is {limit} bytes"
            raise WorkspaceOutputLimitError(message, limit=limit, **so_far)
        status, errors = exit_code(result, as_shell=True), result.stderr + remarks(result)
        return CommandResult(exit_code=status, stdout=result.stdout, stderr=errors)

    async def read_bytes(self, path: str) -> bytes:
        return await self._call(lambda each, cancel: transfer.read(each, path, READ_MAX, cancel))

    async def write_bytes(self, path: str, data: bytes) -> None:
        await self._call(lambda each, cancel: transfer.write(each, path, data, cancel))

    async def realpath(self, path: str) -> str:
        place = await self._locate(path)
        return place.path if place else str(await self._outside.realpath(path))

    async def exists(self, path: str) -> bool:
        place = await self._locate(path)
        return place.found is not None if place else bool(await self._outside.exists(path))

    async def stat(self, path: str) -> FileEntry:
        place = await self._locate(path)
        return _entry(path, place.existing()) if place else await self._outside.stat(path)

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        if (place := await self._locate(path)) is None:
            return list(await self._outside.list_dir(path))
        if place.existing().type != "directory":
            raise os_error(errno.ENOTDIR, path)
        found = await self._on_files(
            path, lambda s: s.list_files(name_in(s, place.path), recursive=False)
        )
        return [await self._followed(path, entry) for entry in found]

    async def _followed(self, folder: str, entry: Entry) -> FileEntry:
        path = posixpath.join(folder, posixpath.basename(entry.path))
        with suppress(OSError):  # a link that leads nowhere is listed too
            if entry.type == "link":
                return await self.stat(path)
        return _entry(path, entry)

    async def make_dir(self, path: str) -> None:
        if await self._locate(path) is None:
            await self._outside.make_dir(path)
        else:
            await self._call(lambda each, cancel: transfer.make_dir(each, path, cancel))

    async def remove(self, path: str) -> None:
        if is_within(await self.working_dir(), posixpath.normpath(path)):
            raise ValueError("the workspace, and what lies above it, can't be removed")
        if place := await self._on_files(path, lambda s: locate_name(s, path)):
            place.existing()
            await self._on_files(path, lambda s: s.remove(name_in(s, place.path)))
        else:
            await self._outside.remove(path)

    async def move(self, src: str, dst: str) -> None:
        def rename(session: Session) -> bool:
            old, new = locate_name(session, src), locate_name(session, dst)
            with suppress(InvalidRequestError):  # it takes a copy, or `mv` can say what is wrong
                if old and new:
                    session.move(name_in(session, old.path), name_in(session, new.path))
                    return True
            return False

        if not await self._on_files(src, rename):
            transfer.check(await self._run(["sh", "-c", _MOVE, "sh", src, dst], None, None), src)

    async def copy(self, src: str, dst: str) -> None:
        transfer.check(await self._run(["sh", "-c", _COPY, "sh", src, dst], None, None), src)

    async def _on_files(self, path: str, work: Callable[[Session], T]) -> T:
        def call(commands: Commands, _: Cancellation) -> T:
            with transfer.as_os_errors(commands.session, path):
                return work(commands.session)

        return await self._call(call)


def _entry(path: str, found: Entry) -> FileEntry:
    size = found.size if found.type == "file" else None
    name = posixpath.basename(posixpath.normpath(path))
    return FileEntry(name=name, path=path, is_dir=found.type == "directory", size=size)


class FumehoodWorkspace(AbstractCapability[Any]):  # type: ignore[misc, unused-ignore]
    """Gives each conversation a session of its own. It takes the backend's arguments."""

    def __init__(
        self,
        *,
        work_dir: Path | str | None = None,
        env: Mapping[str, str] | None = None,
        detach: bool = True,
        **options: Unpack[SandboxOptions],
    ) -> None:
        super().__init__()
        self._executor = _executor(work_dir, options)  # which keeps its token out of a pickle
        self._env = dict(env or {})
        self._detach = detach

    def backend(self, ref: WorkspaceRef | None = None) -> FumehoodWorkspaceBackend:
        backend = object.__new__(FumehoodWorkspaceBackend)
        backend._begin(ref, self._executor, self._env, self._detach)
        return backend

    def get_workspace(
        self, ctx: RunContext[Any], *, ref: WorkspaceRef | None
    ) -> FumehoodWorkspaceBackend | None:
        return self.backend(ref) if ref is None or ref.provider == _PROVIDER else None
