"""Keeps a session's standard streams usable, whatever an earlier step has done to them.

As in a notebook, a stream that a step has put in place of ours stays there while it is open.
"""

from __future__ import annotations

import os
import sys
from _io import FileIO, TextIOWrapper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def identity(fd: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(fd)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def is_usable(stream: Any) -> bool:
    try:
        return stream is not None and getattr(stream, "closed", False) is not True
    except Exception:  # its buffer has been detached
        return False


class Output:
    """Holds a spare descriptor of the stream, at `place` if that is free."""

    def __init__(self, name: str, fd: int, place: int) -> None:
        self.name, self.fd = name, fd
        self.identity = identity(fd)
        self.spare = os.dup(fd) if identity(place) else os.dup2(fd, place, False)
        self.stream = getattr(sys, name)
        self.raw = getattr(self.stream.buffer, "raw", self.stream.buffer)
        self.encoding, self.errors = self.stream.encoding, self.stream.errors
        self.target = fd

    def find_target(self) -> int:
        """A file that has taken the usual descriptor is the step's, and keeps it."""
        found = identity(self.fd)
        if found == self.identity or identity(self.spare) != self.identity:
            return self.fd
        return self.spare if found else os.dup2(self.spare, self.fd)

    def mend(self) -> None:
        """In place where it can be, since a log's handler may hold the stream."""
        target = self.find_target()
        if self.raw.closed or target != self.target:
            FileIO.__init__(self.raw, target, "w", closefd=False)
            self.target = target
        if not is_usable(self.stream):
            self.stream = TextIOWrapper(self.raw, self.encoding, self.errors, write_through=True)
            setattr(sys, f"__{self.name}__", self.stream)
        current = getattr(sys, self.name, None)
        if current is not self.stream and not is_usable(current):
            setattr(sys, self.name, self.stream)


outputs: dict[str, Output] = {}


def keep(below_fd: int) -> set[int]:
    """Returns the descriptors that it holds."""
    for fd, name in enumerate(("stdout", "stderr"), 1):
        outputs[name] = Output(name, fd, below_fd - fd)
    return {output.spare for output in outputs.values()}


def renew() -> None:
    """In a restored image, where the sandbox's streams are others."""
    for output in outputs.values():
        output.identity = identity(output.spare)


def is_direct(name: str) -> bool:
    """Does a program that inherits this stream's descriptor write where the stream does?"""
    output = outputs[name]
    return getattr(sys, name) is output.stream and identity(output.fd) == output.identity


def mend() -> None:
    if not identity(0):
        os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)
    for output in outputs.values():
        output.mend()
    if not is_usable(getattr(sys, "stdin", None)):
        renew_input()


def renew_input() -> None:
    stream = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)
    vars(sys).update(stdin=stream, __stdin__=stream)


def replace_input(fd: int) -> None:
    """Takes `fd`. A new stream has nothing buffered from the old one."""
    os.dup2(fd, 0)
    os.close(fd)
    renew_input()
