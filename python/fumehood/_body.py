"""A request's body. Large data is encoded only as it is sent, so a refusal costs nothing."""

from __future__ import annotations

from binascii import b2a_base64
from collections.abc import Callable, Iterable, Iterator, Sequence
from json.encoder import encode_basestring_ascii
from typing import NamedTuple

JSON = "application/json"
# For our own engine: JSON with lengths in place of contents, a NUL, and then the contents.
ATTACHED = "application/vnd.fumehood.attached"
_PIECE = 3 * 2**16  # whole groups of base64


class Input(NamedTuple):
    """A large `stdin`."""

    content: bytes


class Files(NamedTuple):
    """A large `files`."""

    contents: dict[str, bytes]


# One `"name":value` of a JSON object.
Member = bytes | Input | Files


class _Base64(NamedTuple):
    content: bytes


class Body:
    """It can be sent any number of times."""

    __slots__ = ("_parts", "content_type", "length")

    def __init__(self, parts: Sequence[bytes | _Base64] = (), content_type: str = JSON) -> None:
        self._parts = parts
        self.content_type = content_type
        self.length = sum(
            len(part) if isinstance(part, bytes) else (len(part.content) + 2) // 3 * 4
            for part in parts
        )

    def pieces(self) -> Iterator[bytes | memoryview]:
        """Neither very small ones, nor very large ones."""
        small = bytearray()
        for piece in _encoded(self._parts):
            if len(piece) < _PIECE:
                small += piece
            if small and _PIECE <= max(len(small), len(piece)):
                yield bytes(small)
                small.clear()
            if len(piece) >= _PIECE:
                yield piece
        if small:
            yield bytes(small)


class Stream(NamedTuple):
    """A body of unknown length. Each call of `pieces` starts anew, and taking one may block."""

    pieces: Callable[[], Iterator[bytes]]
    content_type: str


def _encoded(parts: Iterable[bytes | _Base64]) -> Iterator[bytes | memoryview]:
    for part in parts:
        view = memoryview(part if isinstance(part, bytes) else part.content)
        for start in range(0, len(view), _PIECE):
            piece = view[start : start + _PIECE]
            yield piece if isinstance(part, bytes) else b2a_base64(piece, newline=False)


def is_bulky(members: Iterable[Member]) -> bool:
    return not all(isinstance(member, bytes) for member in members)


def json_body(members: Iterable[Member]) -> Body:
    parts: list[bytes | _Base64] = []
    for member in members:
        parts.append(b"," if parts else b"{")
        if isinstance(member, bytes):
            parts.append(member)
        elif isinstance(member, Input):
            parts += b'"stdin_base64":"', _Base64(member.content), b'"'
        else:
            before = b'"files":{'
            for path, content in member.contents.items():
                parts += b'%b%b:"' % (before, _quoted(path)), _Base64(content)
                before = b'",'
            parts.append(b'"}')
    return Body([*parts, b"}"] if parts else [b"{}"])


def attached_body(members: Iterable[Member]) -> Body:
    written, contents = [], []
    for member in members:
        if isinstance(member, bytes):
            written.append(member)
        elif isinstance(member, Input):
            written.append(b'"stdin":%d' % len(member.content))
            contents.append(member.content)
        else:
            lengths = (b"%b:%d" % (_quoted(p), len(c)) for p, c in member.contents.items())
            written.append(b'"files":{%b}' % b",".join(lengths))
            contents += member.contents.values()
    return Body([b"{%b}\0" % b",".join(written), *contents], ATTACHED)


def _quoted(path: str) -> bytes:
    return encode_basestring_ascii(path).encode()
