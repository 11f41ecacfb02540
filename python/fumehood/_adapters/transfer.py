"""A session's files as frameworks expect them: at any path, and with the errors of `open`.

The session's own calls do the work. They reach only its workspace, so any other file goes through
a program in the sandbox, and the kernel decides as it would for the code.
"""

from __future__ import annotations

import errno
import tempfile
from binascii import a2b_base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from .._cancel import Cancellation
from .._errors import ForbiddenError, InvalidRequestError, NotFoundError, UnavailableError
from .._result import Result, Stat
from .._session import Session
from .folder import FILE_MAX
from .places import Place, locate, name_in, os_error

# For a framework with no bound of its own: the code chooses the size, and we hold it in memory.
READ_MAX = 512 * 2**20

_TOO_LARGE = 413
_IRREGULAR = "Not a regular file"
# Opening a named pipe would wait for its other end, and Landlock may refuse to open a folder.
_CHECK = (
    'fail() { echo ": $1" >&2; exit 1; }; '
    f'[ ! -p "$0" ] || fail "{_IRREGULAR}"; [ ! -d "$0" ] || fail "Is a directory"; '
)
_MAKE_ABOVE = 'case $0 in */*) mkdir -p -- "${0%/*}/" || exit; esac; '
_WRITE = ["/bin/sh", "-c", _CHECK + _MAKE_ABOVE + 'exec cat >"$0"']
_NO_DEVICE = f'[ ! -c "$0" ] || [ "$0" -ef /dev/null ] || fail "{_IRREGULAR}"; '
_READ = ["/bin/sh", "-c", _CHECK + _NO_DEVICE + 'exec base64 -- "$0"']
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
    _IRREGULAR: errno.EINVAL,
}


class Steps(Protocol):
    def step(self, call: Callable[[Session], Result]) -> Result: ...


@contextmanager
def _scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="fumehood-") as folder:
        yield Path(folder, "file")


def check(result: Result, path: str) -> None:
    """Raises the OSError that a program has reported."""
    if result.ok:
        return
    cause = result.stderr.rpartition(": ")[2]
    for words, number in _ERRORS.items():
        if cause.startswith(words):
            raise os_error(number, path)
    numbers = {"timeout": errno.ETIMEDOUT, "rejected": errno.EACCES}
    raise OSError(numbers.get(result.status, errno.EIO), result.message, path)


@contextmanager
def as_os_errors(session: Session, path: str) -> Iterator[None]:
    """For the session's file calls. NotFoundError is left for a session that has ended."""
    try:
        yield
    except NotFoundError:
        session.stat(".")
        raise os_error(errno.ENOENT, path) from None
    except ForbiddenError as error:
        raise OSError(errno.EACCES, str(error), path) from None
    except UnavailableError as error:
        raise OSError(errno.EIO, str(error), path) from None
    except InvalidRequestError as error:
        number = errno.ENOSPC if error.status == _TOO_LARGE else errno.EINVAL
        raise OSError(number, str(error), path) from None


def _reach(
    steps: Steps,
    path: str,
    direct: Callable[[Session, Place], bool],
    by_command: Callable[[Session], Result],
) -> None:
    """`direct` returns whether it wrote a file, which a mirror must then fetch."""

    def attempt(session: Session) -> Result:
        is_told = "workspace" in session._description()  # an older server does not say where it is
        if not is_told or (place := locate(session, path)) is None:
            return by_command(session)
        with as_os_errors(session, path):
            wrote = direct(session, place)
        files = [{"path": name_in(session, place.path)}] if wrote else []
        return Result({"status": "ok", "files": files, "deleted": []})

    check(steps.step(attempt), path)


def _check_regular(found: Stat, path: str) -> None:
    if found.type == "directory":
        raise os_error(errno.EISDIR, path)
    if found.type != "file":
        raise OSError(errno.EINVAL, _IRREGULAR, path)


def write(steps: Steps, path: str, content: bytes, cancel: Cancellation | None) -> None:
    """Makes the folders above it. Raises OSError."""

    def direct(session: Session, place: Place) -> bool:
        if old := place.existing_or_free():
            _check_regular(old, path)
            if not old.mode & 0o200:
                raise os_error(errno.EACCES, path)
        if len(content) <= FILE_MAX:
            session.write_file(name_in(session, place.path), content)
        else:
            with _scratch_file() as copy:
                copy.write_bytes(content)
                copy.chmod(old.mode if old else 0o644)
                session.upload(copy, name_in(session, place.path))
        return True

    def by_command(session: Session) -> Result:
        return session.exec([*_WRITE, path], stdin=content, cancel=cancel)

    _reach(steps, path, direct, by_command)


def read(steps: Steps, path: str, limit: int, cancel: Cancellation | None) -> bytes:
    """Raises OSError; with EFBIG past `limit` bytes."""
    content, encoded = b"", bytearray()

    def direct(session: Session, place: Place) -> bool:
        nonlocal content
        _check_regular(found := place.existing(), path)
        if found.size > limit:
            raise os_error(errno.EFBIG, path)
        with _scratch_file() as copy:
            session.download(name_in(session, place.path), copy)
            with copy.open("rb") as file:
                content = file.read(min(limit + 1, copy.stat().st_size))
        return False

    def collect(stream: str, text: str) -> None:  # streamed output is not cut at limits.output
        if stream == "stdout":
            encoded.extend(text.encode())
        if len(encoded) > limit * 2 + 4:
            raise os_error(errno.EFBIG, path)

    def by_command(session: Session) -> Result:
        return session.exec([*_READ, path], on_output=collect, cancel=cancel)

    _reach(steps, path, direct, by_command)
    try:
        content = content or a2b_base64(encoded)
    except ValueError:  # a background process wrote into the stream
        raise os_error(errno.EIO, path) from None
    if len(content) > limit:
        raise os_error(errno.EFBIG, path)
    return content


def make_dir(steps: Steps, path: str, cancel: Cancellation | None) -> None:
    """With the folders above it. Raises OSError."""

    def direct(session: Session, place: Place) -> bool:
        if not (old := place.existing_or_free()):
            session.make_dir(name_in(session, place.path))
        elif old.type != "directory":
            raise os_error(errno.EEXIST, path)
        return False

    _reach(steps, path, direct, lambda s: s.exec(["mkdir", "-p", "--", path], cancel=cancel))
