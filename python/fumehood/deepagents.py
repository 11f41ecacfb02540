"""A backend for LangChain's deepagents: `create_deep_agent(backend=FumehoodSandbox())`."""

from __future__ import annotations

import errno
import inspect
import re
import shlex
import threading
import uuid
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from ._adapters import transfer
from ._adapters.folder import FILE_MAX
from ._adapters.places import is_within
from ._adapters.redraws import settled
from ._adapters.report import cap, exit_code, of_shell, remarks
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
# It is None for a command of the model's.
_parsed: ContextVar[bool | None] = ContextVar("parsed", default=None)
_cancel: ContextVar[Cancellation | None] = ContextVar("cancel", default=None)

# Its middleware keeps what is too large for the messages in these, and a sandbox's root is
# read-only.
_OFFLOADED = re.compile(r"/(?:large_tool_results|conversation_history|blobs)(?=/|$)")


def _file_tool(method: Callable[..., Any], *, parses: bool = True) -> Any:
    signature = inspect.signature(method)
    key = "file_path" if "file_path" in signature.parameters else "path"
    is_glob = method is BaseSandbox.glob

    @wraps(method)
    def call(self: FumehoodSandbox, *args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(self, *args, **kwargs)
        path = bound.arguments.get(key) or ""
        if root := self._root_of(path) or (self._real_root_of(path) if is_glob else ""):
            bound.arguments[key] = root + bound.arguments[key]
        before = _parsed.set(parses)
        try:
            answer = method(*bound.args, **bound.kwargs)
        finally:
            _parsed.reset(before)
        if root:
            _strip_root(answer, root)
        if answer.error:
            answer.error = "\n".join([answer.error, *self._workspace.explain_unsent()])
        return answer

    return call


def _strip_root(answer: Any, root: str) -> None:
    if getattr(answer, "path", None):
        answer.path = answer.path.removeprefix(root)
    for entry in getattr(answer, "entries", None) or getattr(answer, "matches", None) or ():
        entry["path"] = entry["path"].removeprefix(root)
    if answer.error:
        answer.error = answer.error.replace(root, "")


def _awaited(name: str) -> Any:
    @wraps(getattr(BaseSandbox, f"a{name}"))
    async def call(self: FumehoodSandbox, *args: Any, **kwargs: Any) -> Any:
        def work(cancel: Cancellation) -> Any:
            _cancel.set(cancel)
            return getattr(self, name)(*args, **kwargs)

        return await in_thread(work)

    return call


class FumehoodSandbox(BaseSandbox, Closing):  # type: ignore[misc, unused-ignore]
    """One fumehood session, whose files and background processes last until `close`. With
    `lasting_shell`, so do the folder and the variables of `execute`. It also takes `profile`,
    `policy`, `agent_id`, `url`, `token`, `ssl_context` and `max_output`."""

    ls, als = _file_tool(BaseSandbox.ls), _awaited("ls")
    read, aread = _file_tool(BaseSandbox.read), _awaited("read")
    edit, aedit = _file_tool(BaseSandbox.edit), _awaited("edit")
    grep, agrep = _file_tool(BaseSandbox.grep), _awaited("grep")
    glob, aglob = _file_tool(BaseSandbox.glob), _awaited("glob")
    write, awrite = _file_tool(BaseSandbox.write, parses=False), _awaited("write")
    delete, adelete = _file_tool(BaseSandbox.delete, parses=False), _awaited("delete")

    def __init__(
        self,
        *,
        work_dir: Path | str | None = None,
        lasting_shell: bool = False,
        **options: Unpack[AdapterOptions],
    ) -> None:
        self._lasting_shell = lasting_shell
        self._settings = Settings(**options)
        self._workspace = make_workspace(self._settings, work_dir)
        self._id = f"fumehood-{uuid.uuid4()}"

    def close(self) -> None:
        self._workspace.close()

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return self._execute(command, timeout, _parsed.get(), _cancel.get())

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await in_thread(lambda cancel: self._execute(command, timeout, None, cancel))

    def _execute(
        self, command: str, timeout: int | None, parsed: bool | None, cancel: Cancellation | None
    ) -> ExecuteResponse:
        def run(session: Session, stop: Cancellation | None) -> Result:
            # The file tools' commands must not depend on what the model has done to its shell.
            if self._lasting_shell and parsed is None:
                return of_shell(session.shell().run(command, cancel=stop))
            return session.run(command, "bash", cancel=stop)

        # The model picks `timeout`, so it may shorten the policy's but never lift it.
        result = self._workspace.step(lambda s: _run_within(partial(run, s), timeout, cancel))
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
            transfer.write(self._workspace, self._locate(path), content, _cancel.get())
        except OSError as error:
            return FileUploadResponse(path, _FILE_ERRORS.get(error.errno, str(error)))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            content = transfer.read(self._workspace, self._locate(path), FILE_MAX, _cancel.get())
        except OSError as error:
            return FileDownloadResponse(path, None, _FILE_ERRORS.get(error.errno, str(error)))
        return FileDownloadResponse(path, content)

    def _locate(self, path: str) -> str:
        if not path.startswith("/"):
            raise OSError(errno.EINVAL, "not an absolute path", path)
        return self._root_of(path) + path

    def _root_of(self, path: str) -> str:
        """What stands in for the root: nothing, unless the path is for offloading and the sandbox
        has no such folder. It is asked each time, since a new session has another."""
        if not (folder := _OFFLOADED.match(path)):
            return ""
        script = f'(: <{folder[0]}) 2>/dev/null || printf %s "${{TMPDIR:-/tmp}}/deepagents"'
        return self._workspace.step(lambda s: s.run(script, "bash", cancel=_cancel.get())).stdout

    def _real_root_of(self, path: str) -> str:
        """At the landlock level /tmp leads to a private folder, though it is no link. `glob` would
        take all that it finds there to lie outside the folder that it was given."""
        if not is_within(path, "/tmp"):
            return ""
        script = f"cd -- {shlex.quote(path)} && env pwd -P"  # not the shell's own
        found = self._workspace.step(lambda s: s.run(script, "bash", cancel=_cancel.get())).stdout
        root, ending, _ = found.rpartition(f"{path.rstrip('/')}\n")
        return root if ending else ""

    def _write_preflight(self, file_path: str) -> None:
        """It would start Python to make the folders above the file, which an upload does anyway."""

    # A large edit would pass through /tmp, which the landlock level lacks. A script of ours can be
    # long enough to hold it.
    def _edit_via_upload(self, *args: Any, **kwargs: Any) -> Any:
        return self._edit_inline(*args, **kwargs)


def _run_within(
    run: Callable[[Cancellation | None], Result], timeout: int | None, cancel: Cancellation | None
) -> Result:
    if not timeout or timeout < 0:
        return run(cancel)
    stop = cancel or Cancellation()
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        stop.cancel()

    timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), expire)
    timer.start()
    try:
        result = run(stop)
    finally:
        timer.cancel()
    timed_out = expired.is_set() and result.status == "cancelled"
    return Result({**result, "status": "timeout"}) if timed_out else result
