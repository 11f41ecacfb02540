"""A session's files as frameworks expect them: at any path, and with the errors of `open`.

The session's own calls do the work. They follow no link, and reach only its workspace, so any
other file goes through `cat` or `base64`, with the code's own rights.
"""

from __future__ import annotations

import errno
import os
import tempfile
from binascii import a2b_base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._cancel import Cancellation
from .._errors import ForbiddenError, InvalidRequestError, NotFoundError, UnavailableError
from .._result import Result
from .._session import Session
from .folder import FILE_MAX
from .workspace import Workspace

_TOO_LARGE = 413
_WRITE = ["/bin/sh", "-c", 'mkdir -p -- "$(dirname -- "$0")" && exec cat >"$0"']
# In the sandbox's words, since this system's need not be Linux's.
_ERRORS = {
    "No such file": errno.ENOENT,
    "Directory nonexistent": errno.ENOENT,
    "Permission denied": errno.EACCES,
    "Operation not permitted": errno.EACCES,
    "Read-only file system": errno.EACCES,
    "Is a directory": errno.EISDIR,
    "Not a directory": errno.ENOTDIR,
    "File exists": errno.ENOTDIR,
    "File name too long": errno.ENAMETOOLONG,
    "Too many levels": errno.ELOOP,
    "No space left": errno.ENOSPC,
}


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


@contextmanager
def _scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="fumehood-") as folder:
        yield Path(folder, "file")


def _check(result: Result, path: str) -> None:
    if result.ok:
        return
    cause = result.stderr.rpartition(": ")[2]
    for words, number in _ERRORS.items():
        if cause.startswith(words):
            raise _error(number, path)
    numbers = {"timeout": errno.ETIMEDOUT, "rejected": errno.EACCES}
    raise OSError(numbers.get(result.status, errno.EIO), result.message, path)


def _reach(
    workspace: Workspace,
    path: str,
    direct: Callable[[Session], list[str] | None],
    by_command: Callable[[Session], Result],
) -> None:
    """`direct` gives the names that it wrote, or None if the file is not one for it."""
    if "\0" in path:
        raise _error(errno.EINVAL, path)

    def attempt(session: Session) -> Result:
        try:
            written = direct(session)
        except NotFoundError:
            session.stat(".")  # raises if it is the session that is gone
            raise _error(errno.ENOENT, path) from None
        except ForbiddenError:
            raise _error(errno.EACCES, path) from None
        except UnavailableError as error:
            raise OSError(errno.EIO, str(error), path) from None
        except InvalidRequestError as error:
            if error.status == _TOO_LARGE:
                raise OSError(errno.ENOSPC, str(error), path) from None
            written = None
        if written is None:
            return by_command(session)
        return Result(
            {"status": "ok", "files": [{"path": name} for name in written], "deleted": []}
        )

    _check(workspace.step(attempt), path)


def write(workspace: Workspace, path: str, content: bytes, cancel: Cancellation | None) -> None:
    """Makes the folders above it. Raises OSError."""

    def direct(session: Session) -> list[str] | None:
        mode = 0o644
        with suppress(NotFoundError):
            mode = (old := session.stat(path)).mode
            if old.type == "directory" or not mode & 0o200:
                raise _error(errno.EISDIR if old.type == "directory" else errno.EACCES, path)
            if old.type != "file":
                return None
        if len(content) <= FILE_MAX:
            session.write_file(path, content)
        else:
            with _scratch_file() as copy:
                copy.write_bytes(content)
                copy.chmod(mode)
                session.upload(copy, path)
        return [session.stat(path).path]

    def by_command(session: Session) -> Result:
        return session.exec([*_WRITE, path], stdin=content, cancel=cancel)

    _reach(workspace, path, direct, by_command)


def read(workspace: Workspace, path: str, limit: int, cancel: Cancellation | None) -> bytes:
    """Raises OSError; with EFBIG past `limit` bytes."""
    content, encoded = b"", bytearray()

    def direct(session: Session) -> list[str] | None:
        nonlocal content
        found = session.stat(path)
        if found.type == "directory" or found.size > limit:
            raise _error(errno.EFBIG if found.size > limit else errno.EISDIR, path)
        with _scratch_file() as copy:
            session.download(path, copy)
            with copy.open("rb") as file:
                content = file.read(min(limit + 1, copy.stat().st_size))
        return []

    def collect(stream: str, text: str) -> None:  # streamed output is not cut at limits.output
        if stream == "stdout":
            encoded.extend(text.encode())
        if len(encoded) > limit * 2 + 4:
            raise _error(errno.EFBIG, path)

    def by_command(session: Session) -> Result:
        return session.exec(["base64", "--", path], on_output=collect, cancel=cancel)

    _reach(workspace, path, direct, by_command)
    try:
        content = content or a2b_base64(encoded)
    except ValueError:  # a background process wrote into the stream
        raise _error(errno.EIO, path) from None
    if len(content) > limit:
        raise _error(errno.EFBIG, path)
    return content
