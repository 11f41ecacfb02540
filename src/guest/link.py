"""A session's channel: frames that may bring descriptors with them."""

from __future__ import annotations

import _socket
import os

from channel import Channel, pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from channel import Frame, Pairs

FDS_MAX = 8
READ_SIZE = 65536


class Link(Channel):
    """Descriptors arrive no later than the frame that they belong to, and wait in `fds`."""

    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self.socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, fd)
        self.socket.setblocking(True)  # whatever the program's default timeout is
        self.pending = bytearray()
        self.fds: list[int] = []

    def tell(self, kind: bytes, pairs: Pairs = ()) -> None:
        self.send(pack(kind, pairs))

    def read_more(self) -> None:
        room = _socket.CMSG_SPACE(4 * FDS_MAX)
        data, extras, _, _ = self.socket.recvmsg(READ_SIZE, room, _socket.MSG_CMSG_CLOEXEC)
        if not data:
            os._exit(0)
        self.pending += data
        for _, _, numbers in extras:
            self.fds += memoryview(numbers).cast("i")

    def whole_size(self) -> int:
        """Of the first frame, or 0 if it has not all arrived."""
        size = 4 + int.from_bytes(self.pending[:4], "little")
        return size if len(self.pending) >= size else 0

    def receive(self) -> Frame:
        """Exits when the engine hangs up, which is how it drops a checkpoint."""
        while not self.whole_size():
            self.read_more()
        size = self.whole_size()
        body = bytes(self.pending[4:size])
        del self.pending[:size]
        return unpack(body)

    def take_fd(self) -> int:
        if not self.fds:  # the kernel drops one that there is no room for
            raise OSError(24, os.strerror(24))
        return self.fds.pop(0)

    def refuse(self, why: str) -> None:
        """Answers in place of the process that the last request asked for."""
        if self.fds:
            Channel(self.fds[0]).send(pack(b"refused", [(b"text", why.encode())]))
        while self.fds:
            os.close(self.fds.pop())

    def renew(self) -> None:
        """In a copy of the process, where its descriptor has become that copy's own."""
        Channel.__init__(self, self.fd)
        self.socket.setblocking(True)

    def replaced_by(self, fd: int) -> Link:
        """For a fork: its own channel takes the place of this one, out of the program's way."""
        self.socket.close()
        place = min(self.fd, os.sysconf("SC_OPEN_MAX") - 1)
        if place > fd:
            os.dup2(fd, place)
            os.close(fd)
        return Link(max(place, fd))
