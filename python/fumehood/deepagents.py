"""A backend for LangChain's deepagents: `create_deep_agent(backend=FumehoodSandbox())`."""

from __future__ import annotations

import errno
import inspect
import threading
import uuid
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from ._adapters import transfer
from ._adapters.folder import FILE_MAX
from ._adapters.redraws import settled
from ._adapters.report import cap, exit_code, remarks
from ._adapters.settings import AdapterOptions, Settings
from ._adapters.threads import in_thread
from ._adapters.workspace import make_workspace
from ._cancel import Cancellation
from ._closing import Closing
from ._result import Result
from ._session import Session

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["FumehoodSandbox"]

_FILE_ERRORS: dict[int | None, str] = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: "invalid_path",
    errno.EINVAL: "invalid_path",
}

# BaseSandbox's file tools call `execute` and parse what it prints, so for them it must be whole.
_parsed: ContextVar[bool] = ContextVar("parsed", default=False)


def _parsing(method: Callable[..., Any]) -> Any:
    def blocking(*args: Any, **kwargs: Any) -> Any:
        before = _parsed.set(True)
        try:
            return method(*args, **kwargs)
        finally:
            _parsed.reset(before)

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        before = _parsed.set(True)
        try:
            return await method(*args, **kwargs)
        finally:
            _parsed.reset(before)

    return wraps(method)(awaiting if inspect.iscoroutinefunction(method) else blocking)


class FumehoodSandbox(BaseSandbox, Closing):  # type: ignore[misc, unused-ignore]
    """One fumehood session, whose files and background processes last until `close`. It also takes
    `profile`, `policy`, `agent_id`, `url`, `token` and `max_output`."""

    ls, als = _parsing(BaseSandbox.ls), _parsing(BaseSandbox.als)
    read, aread = _parsing(BaseSandbox.read), _parsing(BaseSandbox.aread)
    edit, aedit = _parsing(BaseSandbox.edit), _parsing(BaseSandbox.aedit)
    grep, agrep = _parsing(BaseSandbox.grep), _parsing(BaseSandbox.agrep)
    glob, aglob = _parsing(BaseSandbox.glob), _parsing(BaseSandbox.aglob)

    def __init__(
        self, *, work_dir: Path | str | None = None, **options: Unpack[AdapterOptions]
    ) -> None:
        self._settings = Settings(**options)
        self._workspace = make_workspace(self._settings, work_dir)
        self._id = f"fumehood-{uuid.uuid4()}"

    def close(self) -> None:
        self._workspace.close()

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return self._execute(command, timeout, _parsed.get(), None)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        parsed = _parsed.get()
        return await in_thread(lambda cancel: self._execute(command, timeout, parsed, cancel))

    def _execute(
        self, command: str, timeout: int | None, parsed: bool, cancel: Cancellation | None
    ) -> ExecuteResponse:
        # The model picks `timeout`, so it may shorten the policy's but never lift it.
        result = self._workspace.step(lambda s: _run_within(s, command, timeout, cancel))
        result = result if parsed else settled(result)
        text = result.stdout + result.stderr
        if not (parsed and result.ok):
            text += remarks(result)
        output = text if parsed else cap(text, self._settings.max_output)
        truncated = result.truncated or output != text
        return ExecuteResponse(output, exit_code(result, as_shell=True), truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            transfer.write(self._workspace, _absolute(path), content, None)
        except OSError as error:
            return FileUploadResponse(path, _FILE_ERRORS.get(error.errno, str(error)))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            content = transfer.read(self._workspace, _absolute(path), FILE_MAX, None)
        except OSError as error:
            return FileDownloadResponse(path, None, _FILE_ERRORS.get(error.errno, str(error)))
        return FileDownloadResponse(path, content)

    # A large edit would pass through /tmp, which the landlock level lacks. A script of ours can be
    # long enough to hold it.
    def _edit_via_upload(self, *args: Any, **kwargs: Any) -> Any:
        return self._edit_inline(*args, **kwargs)

    async def _aedit_via_upload(self, *args: Any, **kwargs: Any) -> Any:
        return await self._aedit_inline(*args, **kwargs)


def _run_within(
    session: Session, command: str, timeout: int | None, cancel: Cancellation | None
) -> Result:
    if not timeout or timeout < 0:
        return session.run(command, "bash", cancel=cancel)
    stop = cancel or Cancellation()
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        stop.cancel()

    timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), expire)
    timer.start()
    try:
        result = session.run(command, "bash", cancel=stop)
    finally:
        timer.cancel()
    timed_out = expired.is_set() and result.status == "cancelled"
    return Result({**result, "status": "timeout"}) if timed_out else result


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise OSError(errno.EINVAL, "not an absolute path", path)
    return path
