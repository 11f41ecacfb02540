"""One of the SDK's sandbox sessions, on one of fumehood's."""

from __future__ import annotations

import io
import tarfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal

from agents.sandbox import Manifest, errors
from agents.sandbox.session import BaseSandboxSession, SandboxSessionState, pty_types
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.snapshot import NoopSnapshot
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User
from agents.sandbox.util.tar_utils import UnsafeTarMemberError

from .._adapters import transfer
from .._adapters.commands import Commands, current_workspace
from .._adapters.places import locate
from .._adapters.report import exit_code, remarks
from .._adapters.threads import in_thread
from .._adapters.transfer import READ_MAX
from .._errors import FumehoodError, InvalidRequestError, NotFoundError
from .._executor import Executor
from .._forward import Forward
from .._session import Session
from . import _archive
from ._terminals import Terminals

_START_YIELD_S = 10
_WRITE_YIELD_S = 0.25


class FumehoodSandboxSessionState(SandboxSessionState):  # type: ignore[misc, unused-ignore]
    type: Literal["fumehood"] = "fumehood"
    sandbox_id: str | None = None  # the id of fumehood's session
    pause_on_exit: bool = False


def _refuse_user(user: str | User | None) -> None:
    if user is not None:
        raise InvalidRequestError(f"a fumehood sandbox has one user, and can't be {user!r}")


def _as_command(words: Sequence[str | Path]) -> str | list[str]:
    """A shell's text goes as such, so that it is validated and audited as a script. A login shell
    would find no profile."""
    match argv := [str(word) for word in words]:
        case [shell, "-c" | "-lc", text] if PurePosixPath(shell).name in ("sh", "bash"):
            return text
    return argv


class FumehoodSandboxSession(BaseSandboxSession):  # type: ignore[misc, unused-ignore]
    """From a FumehoodSandboxClient, which wraps it."""

    state: FumehoodSandboxSessionState

    def __init__(
        self, state: FumehoodSandboxSessionState, executor: Executor, max_output: int | None
    ) -> None:
        self.state = state
        self._executor = executor
        self._max_output = max_output
        self._is_open = self._is_started = False

    def _open(self) -> None:
        session = self._find_earlier()
        is_preserved = session is not None
        session = session or self._executor.session()
        try:
            self._adopt(session)
        except InvalidRequestError:
            if not is_preserved:
                session.close()
            raise
        is_preserved |= session.has_work_dir and self.state.workspace_root_ready
        self._set_start_state_preserved(is_preserved)
        self._commands, self._terminals = Commands(session), Terminals(session, self._max_output)
        self._forwards: dict[int, Forward] = {}
        self._is_open = True

    def _find_earlier(self) -> Session | None:
        with suppress(NotFoundError):
            if self.state.sandbox_id:
                return self._executor.session(id=self.state.sandbox_id)
        return None

    def _adopt(self, session: Session) -> None:
        state = self.state
        if not state.sandbox_id and state.manifest.root not in (Manifest().root, session.workspace):
            raise InvalidRequestError(
                f"a manifest's root can't be {state.manifest.root!r}: leave it out, and give the "
                "client a work_dir if the workspace is to be a host folder"
            )
        # A host folder lasts by itself, and restoring a snapshot would first empty it.
        if session.has_work_dir and not isinstance(state.snapshot, NoopSnapshot):
            if state.sandbox_id:
                raise InvalidRequestError("a state with a snapshot can't be resumed in a work_dir")
            state.snapshot = NoopSnapshot(id=state.snapshot.id)
        self._take_root(session)
        state.sandbox_id = session.id

    def _take_root(self, session: Session) -> None:
        root = current_workspace(session)
        self.state.manifest = self.state.manifest.model_copy(update={"root": root})

    @property
    def _session(self) -> Session:
        return self._commands.session

    async def _ensure_backend_started(self) -> None:
        if not self._is_open:
            await in_thread(lambda _: self._open())

    async def _after_start(self) -> None:
        self._session.detach()  # another process may resume it, if this one never shuts it down
        self._is_started = True
        self._set_start_state_preserved(True)

    async def running(self) -> bool:
        """The SDK does not start a session that says it is running."""
        try:
            if self._is_started:
                await in_thread(lambda _: self._take_root(self._session))
        except NotFoundError:
            self._is_open = self._is_started = False
        return self._is_started

    async def _shutdown_backend(self) -> None:
        if self._is_open:
            await in_thread(lambda _: self._leave())
            self._is_open = self._is_started = False

    def _leave(self) -> None:
        while self._forwards:
            self._forwards.popitem()[1].close()
        if not (self.state.pause_on_exit and self.state.workspace_root_ready):
            self._session.close()
            return
        with suppress(NotFoundError):  # it has expired, and the SDK's snapshot is what is left
            self._session.pause()

    # Commands

    def _prepare_exec_command(
        self, *command: str | Path, shell: bool | list[str], user: str | User | None
    ) -> list[str]:
        _refuse_user(user)
        return list(super()._prepare_exec_command(*command, shell=shell, user=None))

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None
    ) -> ExecResult:
        what, env = _as_command(command), await self.state.manifest.environment.resolve()
        try:
            result = await in_thread(
                lambda cancel: self._commands.run(what, env, timeout, cancel, raw_output=True)
            )
            status = exit_code(result, as_shell=True)
        except FumehoodError as error:
            raise errors.ExecTransportError(
                command=command, message=str(error), cause=error
            ) from error
        if result.status == "timeout":
            raise errors.ExecTimeoutError(command=command, timeout_s=timeout)
        if result.truncated:  # callers take the output for data
            message = "the command printed more than limits.output: write it to a file instead"
            raise errors.ExecTransportError(command=command, message=message, retryable=False)
        stderr = result.stderr_bytes + remarks(result).encode()
        return ExecResult(stdout=result.stdout_bytes, stderr=stderr, exit_code=status)

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        what = _as_command(self._prepare_exec_command(*command, shell=shell, user=user))
        env = await self.state.manifest.environment.resolve()
        number = await in_thread(lambda _: self._terminals.start(what, env, tty, timeout))
        asked_ms = int(1000 * (_START_YIELD_S if yield_time_s is None else yield_time_s))
        wait_ms = pty_types.clamp_pty_yield_time_ms(asked_ms)
        return await self._await_output(number, wait_ms, "", max_output_tokens)

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        wait_ms = pty_types.resolve_pty_write_yield_time_ms(
            yield_time_ms=int(1000 * (_WRITE_YIELD_S if yield_time_s is None else yield_time_s)),
            input_empty=not chars,
        )
        return await self._await_output(session_id, wait_ms, chars, max_output_tokens)

    async def _await_output(
        self, number: int, wait_ms: int, typed: str, max_tokens: int | None
    ) -> pty_types.PtyExecUpdate:
        """In two parts, so that a wait which is cancelled takes no output with it."""
        await in_thread(lambda _: self._terminals.wait(number, wait_ms / 1000, typed))
        return await in_thread(lambda _: self._terminals.read(number, max_tokens))

    async def pty_terminate_all(self) -> None:
        await in_thread(lambda _: self._terminals.end_all())

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        if port not in self._forwards:
            forward = await in_thread(lambda _: self._session.forward(port))
            self._forwards.setdefault(port, forward)
        return ExposedPortEndpoint(host="127.0.0.1", port=self._forwards[port].port)

    # Files

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        """The SDK's own check starts a shell, so it is kept for what leaves the workspace."""
        plain: Path = self.normalize_path(path, for_write=for_write)
        if await in_thread(lambda _: locate(self._session, plain.as_posix())) is None:
            plain = await self._validate_remote_path_access(path, for_write=for_write)
        return plain

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        _refuse_user(user)
        name = (await self._validate_path_access(path)).as_posix()
        try:
            return io.BytesIO(
                await in_thread(lambda stop: transfer.read(self._commands, name, READ_MAX, stop))
            )
        except FileNotFoundError as error:
            raise errors.WorkspaceReadNotFoundError(path=path, cause=error) from error
        except OSError as error:
            raise errors.WorkspaceArchiveReadError(path=path, cause=error) from error

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        _refuse_user(user)
        stream = coerce_write_payload(path=path, data=data).stream
        name = (await self._validate_path_access(path, for_write=True)).as_posix()
        try:
            await in_thread(lambda stop: transfer.write(self._commands, name, stream.read(), stop))
        except OSError as error:
            raise _unwritten(path, error) from error

    async def mkdir(
        self, path: Path | str, *, parents: bool = False, user: str | User | None = None
    ) -> None:
        """The SDK calls it for every file that it copies in, so that case starts no program."""
        with suppress(OSError):  # then `mkdir` fails as the SDK expects
            if parents and user is None:
                name = (await self._validate_path_access(path, for_write=True)).as_posix()
                return await in_thread(lambda stop: transfer.make_dir(self._commands, name, stop))
        await super().mkdir(path, parents=parents, user=user)

    async def _write_with_execute_bits(
        self,
        path: Path,
        data: io.IOBase,
        *,
        execute_bits: int,
        checksum: str,
        user: str | User | None = None,
    ) -> None:
        """The SDK's own way writes through /proc, which the landlock level forbids."""
        await self.write(path, data, user=user)
        name = self.normalize_path(path, for_write=True).as_posix()
        await self._exec_checked_nonzero("chmod", f"+{execute_bits:o}", "--", name)

    # Snapshots

    async def persist_workspace(self) -> io.IOBase:
        skipped = self._persist_workspace_skip_relpaths()
        try:
            return await in_thread(lambda _: _archive.save(self._session, skipped))
        except (FumehoodError, OSError, tarfile.TarError) as error:
            root, context = self._workspace_root_path(), {"reason": str(error)}
            raise errors.WorkspaceArchiveReadError(
                path=root, context=context, cause=error
            ) from error

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        try:
            await in_thread(lambda _: _archive.restore(self._session, data))
        except (FumehoodError, OSError, tarfile.TarError, UnsafeTarMemberError) as error:
            raise _unwritten(self._workspace_root_path(), error) from error

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        return False

    async def _can_reuse_restorable_snapshot_workspace(self) -> bool:
        """A session that is still there is never older than its snapshot."""
        return bool(self._can_reuse_preserved_workspace_on_resume())


def _unwritten(path: Path, error: Exception) -> Exception:
    message = f"can't write {path}: {getattr(error, 'strerror', None) or error}"
    failure: Exception = errors.WorkspaceArchiveWriteError(path=path, message=message, cause=error)
    return failure
