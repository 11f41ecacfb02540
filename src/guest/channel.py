"""Frames to and from the engine, as src/base/frame.h describes them."""

from __future__ import annotations

from posix import fstat, getpid, read, set_inheritable, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    Pairs = Iterable[tuple[bytes, bytes]]
    # Each key's values, in order. The frame's type is under the empty key.
    Frame = dict[bytes, list[bytes]]

ENGINE_FD = 63


def pack(kind: bytes, pairs: Pairs = ()) -> bytes:
    parts = [len(kind).to_bytes(4, "little"), kind]
    for key, value in pairs:
        parts += (len(key).to_bytes(4, "little"), key, len(value).to_bytes(4, "little"), value)
    body = b"".join(parts)
    return len(body).to_bytes(4, "little") + body


def unpack(body: bytes) -> Frame:
    number = int.from_bytes
    at = 4 + number(body[:4], "little")
    frame = {b"": [body[4:at]]}
    while at < len(body):
        middle = at + 4 + number(body[at : at + 4], "little")
        end = middle + 4 + number(body[middle : middle + 4], "little")
        frame.setdefault(body[at + 4 : middle], []).append(body[middle + 4 : end])
        at = end
    return frame


def first(frame: Frame, key: bytes) -> bytes:
    return frame[key][0] if key in frame else b""


class Channel:
    """One process's end of a stream of frames."""

    def __init__(self, fd: int) -> None:
        set_inheritable(fd, False)
        self.fd = fd
        self.adopt()

    def adopt(self) -> None:
        """A template's fork has a stream of its own at the same descriptor."""
        self.pid = getpid()
        self.inode = fstat(self.fd).st_ino

    def is_ours(self) -> bool:
        """False in a fork of the program, and once it has closed or reused the descriptor."""
        try:
            return getpid() == self.pid and fstat(self.fd).st_ino == self.inode
        except OSError:
            return False

    def send(self, data: bytes) -> None:
        while data:
            data = data[write(self.fd, data) :]

    def read_exactly(self, size: int) -> bytes:
        parts = []
        while size:
            parts.append(read(self.fd, size))
            if not parts[-1]:
                raise EOFError
            size -= len(parts[-1])
        return b"".join(parts)

    def receive(self) -> Frame:
        return unpack(self.read_exactly(int.from_bytes(self.read_exactly(4), "little")))
