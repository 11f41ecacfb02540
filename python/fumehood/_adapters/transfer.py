"""Files at any path of a sandbox, /tmp included, read and written with the code's own rights.

A session's own file calls reach only its workspace, and follow no link. Frameworks expect what
`open` does, so a small program inside does the work.
"""

from __future__ import annotations

import errno
import os
from binascii import a2b_base64

from .._cancel import Cancellation
from .._result import Result
from .folder import DRAFT_PREFIX
from .report import exit_code
from .workspace import Workspace

_FAILED = 99
_PROGRAM = f"""
import binascii, errno, os, stat, sys
action, path, limit = sys.argv[1], sys.argv[2], int(sys.argv[3])

def copy_input(file):
    with file:
        if sum(map(file.write, iter(lambda: sys.stdin.buffer.read(1 << 20), b""))) != limit:
            raise OSError(errno.EIO, "")

def replace(path):
    old = os.stat(path) if os.path.exists(path) else None
    real = os.path.realpath(path)
    if old and not (stat.S_ISREG(old.st_mode) and os.access(os.path.dirname(real), os.W_OK)):
        return copy_input(open(path, "wb"))  # a device, or a file that was granted by itself
    if old:
        os.close(os.open(path, os.O_WRONLY))
    draft = os.path.join(os.path.dirname(real), {DRAFT_PREFIX!r} + os.urandom(8).hex())
    file = open(draft, "xb")
    try:
        if old:
            os.fchmod(file.fileno(), old.st_mode & 0o777)
        copy_input(file)
        os.replace(draft, real)
    except OSError:
        os.unlink(draft)
        raise

try:
    if action == "write":
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        replace(path)
    else:
        if stat.S_ISDIR(os.stat(path).st_mode):
            raise OSError(errno.EISDIR, "")
        with open(path, "rb") as file:
            for piece in iter(lambda: file.read(3 << 18), b""):
                limit -= len(piece)
                if limit < 0:
                    raise OSError(errno.EFBIG, "")
                sys.stdout.buffer.write(binascii.b2a_base64(piece, newline=False))
except OSError as error:
    sys.stderr.write(errno.errorcode[error.errno])
    sys.exit({_FAILED})
"""


def _command(action: str, path: str, limit: int) -> list[str]:
    if "\0" in path:
        raise _error("EINVAL", path)
    return ["python3", "-I", "-S", "-c", _PROGRAM, action, path, str(limit)]


def _error(name: str, path: str) -> OSError:
    """By name, since this system's numbers need not be Linux's."""
    number = getattr(errno, "EACCES" if name == "EROFS" else name, None)
    number = number if isinstance(number, int) else errno.EIO
    return OSError(number, os.strerror(number), path)


def _check(result: Result, path: str) -> None:
    if exit_code(result) == _FAILED:
        raise _error(result.stderr, path)
    if not result.ok:
        number = errno.ETIMEDOUT if result.status == "timeout" else errno.EIO
        raise OSError(number, result.message, path)


def write(workspace: Workspace, path: str, content: bytes, cancel: Cancellation | None) -> None:
    """Whole or not at all. Makes the folders above it. Raises OSError."""
    command = _command("write", path, len(content))
    _check(workspace.step(lambda s: s.exec(command, stdin=content, cancel=cancel)), path)


def read(workspace: Workspace, path: str, limit: int, cancel: Cancellation | None) -> bytes:
    """Raises OSError; with EFBIG past `limit` bytes."""
    command, encoded = _command("read", path, limit), bytearray()

    def collect(stream: str, text: str) -> None:  # streamed output is not cut at limits.output
        if stream == "stdout":
            encoded.extend(text.encode())
        if len(encoded) > limit * 2 + 4:
            raise _error("EFBIG", path)

    _check(workspace.step(lambda s: s.exec(command, on_output=collect, cancel=cancel)), path)
    try:
        return a2b_base64(encoded)
    except ValueError:  # a background process wrote into the stream
        raise _error("EIO", path) from None
