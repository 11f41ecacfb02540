"""A file or a folder of the caller's, as a tar archive whose entry "." is that file or folder."""

from __future__ import annotations

import os
import stat
import tarfile
from collections.abc import Generator, Iterator

from ._errors import InvalidRequestError
from ._host_folder import SAFELY, HostFolder

_PIECE = 2**19


def pack(local: str) -> Generator[bytes, None, None]:
    """In pieces that are neither very small nor very large. `local` may itself be a link, but none
    in it is followed, even if a run is changing it. Pipes and sockets in it are left out."""
    small = bytearray()
    for piece in _archive(local):
        if len(piece) < _PIECE:
            small += piece
        if small and max(len(small), len(piece)) >= _PIECE:
            yield bytes(small)
            small.clear()
        if len(piece) >= _PIECE:
            yield piece
    yield bytes(small + bytes(2 * tarfile.BLOCKSIZE))


def _header(name: str, kind: bytes, mode: int, size: int = 0, target: str = "") -> bytes:
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.size, info.linkname = kind, mode & 0o777, size, target
    return info.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")


def _archive(local: str) -> Iterator[bytes]:
    real = os.path.realpath(local)
    mode = os.stat(local).st_mode
    if stat.S_ISREG(mode):
        yield from _file(".", os.open(real, os.O_RDONLY | SAFELY))
        return
    if not stat.S_ISDIR(mode):
        raise InvalidRequestError(f"{local!r} is neither a file nor a folder")
    yield _header(".", tarfile.DIRTYPE, mode)
    top, pending = HostFolder(real), [""]
    while pending:
        prefix = pending.pop()
        try:
            yield from _entries(top, prefix, pending)
        except OSError as error:
            if isinstance(error.filename, str):  # which is only the last part
                error.filename = os.path.join(real, prefix, error.filename)
            raise


def _entries(top: HostFolder, prefix: str, pending: list[str]) -> Iterator[bytes]:
    with top.listing(prefix) as (folder, entries):
        for entry in entries:
            name, mode = prefix + entry.name, entry.stat(follow_symlinks=False).st_mode
            if stat.S_ISREG(mode):
                yield from _file(name, os.open(entry.path, os.O_RDONLY | SAFELY, dir_fd=folder))
            elif stat.S_ISLNK(mode):
                target = os.readlink(entry.path, dir_fd=folder)
                yield _header(name, tarfile.SYMTYPE, mode, target=target)
            elif stat.S_ISDIR(mode):
                yield _header(name, tarfile.DIRTYPE, mode)
                pending.append(name + "/")


def _file(name: str, fd: int) -> Iterator[bytes]:
    try:
        status = os.fstat(fd)
        left = status.st_size
        yield _header(name, tarfile.REGTYPE, status.st_mode, left)
        while left:
            if not (piece := os.read(fd, min(left, _PIECE))):
                raise OSError(f"{name!r} shrank while it was being sent")
            left -= len(piece)
            yield piece
        yield bytes(-status.st_size % tarfile.BLOCKSIZE)
    finally:
        os.close(fd)
