"""A tar archive from a session, written to the caller's disk. All of it is hostile.

`tarfile` reads only the headers: its own extraction pulls from a file, and goes by paths.
"""

from __future__ import annotations

import errno
import os
import stat
import tarfile
import threading
from collections.abc import Callable, Generator
from contextlib import suppress

from ._errors import ConnectionLostError, FumehoodError
from ._host_folder import HostFolder, fold, folded, make_link, whole_file

_NAME_MAX = 8192
_WARNINGS_MAX = 100
_LONG_TEXTS = {tarfile.GNUTYPE_LONGNAME: "name", tarfile.GNUTYPE_LONGLINK: "linkname"}

# Yields the most bytes that it can take, and is sent at least one.
_Reading = Generator[int, memoryview, None]


def _read(size: int, take: Callable[[memoryview], object]) -> _Reading:
    while size:
        piece = yield size
        take(piece)
        size -= len(piece)


def _garbled(what: object) -> FumehoodError:
    return FumehoodError(f"the server sent an archive that can't be trusted: {what}")


def _stays_inside(name: str, target: str) -> bool:
    """A ".." after a name could follow another link, so only those at the start are allowed."""
    parts = [part for part in target.split("/") if part not in ("", ".")]
    ups = next((i for i, part in enumerate(parts) if part != ".."), len(parts))
    is_odd = os.name != "posix" and ("\\" in target or ":" in target)
    return (
        target[:1] not in "/" and not is_odd and ".." not in parts[ups:] and ups <= name.count("/")
    )


def _leads_into_git(target: str) -> bool:
    """Whatever is later saved through such a link could be a hook."""
    return any(fold(part) == ".git" for part in target.split("/"))


class Unpacker:
    """The archive's first entry becomes `local`. Any thread may call."""

    def __init__(self, local: str) -> None:
        self._above, self._top = os.path.split(os.path.abspath(local))
        self._lock = threading.Lock()
        self._warnings: list[str] = []
        self._left_out = 0
        self._new_git: set[str] = set()
        self._is_complete = False
        self._reading = self._archive()
        self._wanted = next(self._reading)

    def feed(self, pieces: list[bytes]) -> None:
        with self._lock:
            for data in pieces:
                view = memoryview(data)
                while view:
                    piece, view = view[: self._wanted], view[self._wanted :]
                    self._wanted = self._reading.send(piece)

    def close(self) -> None:
        """Removes a file that is not whole."""
        with self._lock:
            self._reading.close()

    def result(self) -> list[str]:
        """Sentences on what was left out."""
        if not self._is_complete:
            raise ConnectionLostError("the archive is cut short")
        more = self._left_out - len(self._warnings)
        return self._warnings + ([f"{more} more were left out."] if more else [])

    def _archive(self) -> _Reading:
        first = yield from self._header()
        if first is None or not (first.isreg() or first.isdir()):
            raise _garbled("it starts with neither a file nor a folder")
        above = HostFolder(self._above)
        # An earlier download may have made it.
        if os.path.islink(local := above.path / self._top):
            raise OSError(errno.ELOOP, "a download follows no link", str(local))
        yield from self._write(above, self._top, first)
        while entry := (yield from self._header()):
            if not first.isdir():
                raise _garbled("it has more than the one file")
            yield from self._member(above, entry)
        self._is_complete = True
        while True:
            yield tarfile.RECORDSIZE

    def _header(self) -> Generator[int, memoryview, tarfile.TarInfo | None]:
        texts: dict[str, str] = {}
        while True:
            block, text = bytearray(), bytearray()
            yield from _read(tarfile.BLOCKSIZE, block.extend)
            if not any(block):
                return None
            try:
                info = tarfile.TarInfo.frombuf(bytes(block), "utf-8", "surrogateescape")
            except tarfile.HeaderError as error:
                raise _garbled(error) from None
            if info.size < 0 or (info.type in _LONG_TEXTS and info.size > _NAME_MAX):
                raise _garbled("a size is wrong")
            if info.type not in _LONG_TEXTS:
                for field, value in texts.items():
                    setattr(info, field, value)
                return info
            yield from _read(info.size + -info.size % tarfile.BLOCKSIZE, text.extend)
            texts[_LONG_TEXTS[info.type]] = text.partition(b"\0")[0].decode(
                "utf-8", "surrogateescape"
            )

    def _member(self, above: HostFolder, entry: tarfile.TarInfo) -> _Reading:
        if entry.type not in (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE):
            raise _garbled(f"{entry.name!r} is not a file, a folder or a link")
        try:
            parts = folded(entry.name)
        except OSError as error:
            raise _garbled(error) from None
        if ".git" in parts and not self._may_write_git(above, entry, parts.index(".git") + 1):
            if ".git" not in parts[:-1]:
                self._leave_out(entry, "git runs what it holds, so only a new one is written")
        elif entry.issym() and not _stays_inside(entry.name, entry.linkname):
            self._leave_out(entry, f"the link to {entry.linkname!r} may lead out of the folder")
        elif entry.issym() and _leads_into_git(entry.linkname):
            self._leave_out(entry, f"the link to {entry.linkname!r} leads into git's own files")
        else:
            yield from self._write(above, f"{self._top}/{entry.name}", entry)
            return
        yield from _read(entry.size + -entry.size % tarfile.BLOCKSIZE if entry.isreg() else 0, len)

    def _may_write_git(self, above: HostFolder, entry: tarfile.TarInfo, depth: int) -> bool:
        git = "/".join(entry.name.split("/")[:depth])
        if git == entry.name and not os.path.lexists(above.path / self._top / git):
            self._new_git.add(git)
        return git in self._new_git

    def _leave_out(self, entry: tarfile.TarInfo, why: str) -> None:
        self._left_out += 1
        if len(self._warnings) < _WARNINGS_MAX:
            self._warnings.append(f"{entry.name!r} was left out: {why}.")

    def _write(self, above: HostFolder, name: str, entry: tarfile.TarInfo) -> _Reading:
        try:
            with above.entry(name) as (folder, last):
                if entry.isdir():
                    _make_folder(folder, last, entry.mode & 0o777)
                elif entry.issym():
                    make_link(folder, last, entry.linkname)
                else:
                    with whole_file(folder, last, entry.mode & 0o777) as file:
                        yield from _read(entry.size, file.write)
                    yield from _read(-entry.size % tarfile.BLOCKSIZE, len)
        except OSError as error:
            if error.errno is None:
                raise
            raise OSError(error.errno, error.strerror, str(above.path / name)) from None


def _make_folder(folder: int | None, name: str, mode: int) -> None:
    """It takes the place of a link, but not of a file."""
    with suppress(FileNotFoundError):
        old = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
        if stat.S_ISDIR(old):
            return
        if stat.S_ISLNK(old):
            os.unlink(name, dir_fd=folder)
    os.mkdir(name, mode | 0o700, dir_fd=folder)
