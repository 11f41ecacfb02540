"""An uncaught exception: shown as Python would, and described so that the engine can tell a denial
from a bug."""

from __future__ import annotations

import os
import sys
from _io import StringIO

from channel import pack
from ending import LAST_ERROR, complain, details, tell_engine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType

    from boot import Steps

SIGINT = 2
CHAIN_MAX = 16
TEXT_MAX = 2048
LINE_MAX = 500
PATH_MAX = 4096
SOURCE_MAX = 1 << 20
APART_MAX = 4 << 20


class UsageError(Exception):
    """A magic was used wrongly. It is shown as one sentence, with no traceback."""


def chain(outermost: BaseException) -> list[BaseException]:
    errors = [outermost]
    for error in errors:
        members = getattr(error, "exceptions", ())
        linked = [error.__cause__, error.__context__, getattr(error, "reason", None)]
        for other in [*linked, *(members[:CHAIN_MAX] if isinstance(members, tuple) else ())]:
            known = any(other is seen for seen in errors)
            if isinstance(other, BaseException) and not known and len(errors) < CHAIN_MAX:
                errors.append(other)
    return errors


def source_line(path: str, number: int) -> bytes:
    """Not by linecache, which is slow to import and which the workspace could shadow."""
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as source:
        return b"".join(source.read(SOURCE_MAX).splitlines()[number - 1 : number]).strip()


def address_in(frame: FrameType) -> str:
    names = frame.f_locals
    for pair in ((names.get("host"), names.get("port")), names.get("address"), names.get("sa")):
        if isinstance(pair, tuple) and len(pair) >= 2:
            if isinstance(pair[0], str) and isinstance(pair[1], int):
                return f"{pair[0]}:{pair[1]}"
    return ""


def encode(text: str, most: int) -> bytes:
    return text[:most].encode("utf-8", "replace")[:most]


def facts(error: BaseException) -> Iterator[tuple[bytes, bytes]]:
    kind = type(error)
    module = "" if kind.__module__ == "builtins" else f"{kind.__module__}."
    yield b"type", encode(module + kind.__qualname__, LINE_MAX)
    number = getattr(error, "errno", None)
    if isinstance(number, int):
        yield b"errno", b"%d" % number
    for key in ("filename", "filename2"):
        path = getattr(error, key, None)
        if isinstance(path, (str, bytes, os.PathLike)):
            yield key.encode(), os.fsencode(path)[:PATH_MAX]
    yield b"text", encode(str(error), TEXT_MAX)
    places = []
    entry = error.__traceback__
    while entry:
        places.append((entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    if places:
        frame, line = places[-1]
        yield (
            b"where",
            encode(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}", LINE_MAX),
        )
        mode = frame.f_locals.get("mode")
        if isinstance(mode, str):
            yield b"mode", encode(mode, LINE_MAX)
        address = next(filter(None, (address_in(frame) for frame, _ in reversed(places))), "")
        if address:
            yield b"address", encode(address, LINE_MAX)
        yield b"line", source_line(frame.f_code.co_filename, line)[:LINE_MAX]


def send(outermost: BaseException) -> None:
    try:
        pairs = [(b"cwd", os.getcwdb())]
    except OSError:
        pairs = []
    for error in chain(outermost):
        try:
            for pair in facts(error):
                pairs.append(pair)
        except Exception:  # its own __str__, or no descriptor left: keep what there is
            continue
    tell_engine(pack(b"failure", pairs))


def exit_status(request: SystemExit) -> Steps:
    code = request.code
    if code is None:
        return 0
    if isinstance(code, int):
        return code & 0xFF if -sys.maxsize <= code <= sys.maxsize else 0xFF
    yield complain, (code,)
    return 1


def report(error: BaseException) -> Steps:
    """Shows an uncaught exception, and returns the exit status that follows from it."""
    leaving = isinstance(error, SystemExit)
    if not leaving or (error.__context__ and getattr(error, "code", None)):
        yield send, (error,)
    if isinstance(error, SystemExit):
        return (yield from exit_status(error))
    count = 4 if sys.version_info >= (3, 12) else 3
    vars(sys).update(zip(LAST_ERROR[:count], (*details(error), error)))
    hook_error = yield getattr(sys, "excepthook", sys.__excepthook__), details(error)
    if isinstance(hook_error, SystemExit):
        return (yield from exit_status(hook_error))
    if hook_error is not None:
        yield complain, ("Error in sys.excepthook:",)
        yield sys.__excepthook__, details(hook_error)
        yield complain, ("\nOriginal exception was:",)
        yield sys.__excepthook__, details(error)
    return -SIGINT if type(error) is KeyboardInterrupt else 1


def report_apart(error: BaseException) -> Steps:
    """The same, but what would be shown goes in a frame. The caller puts sys.stderr back."""
    shown = sys.stderr = StringIO()
    status = yield from report(error)
    try:
        value = str(error)
    except Exception:  # its own __str__
        value = ""
    parts = {b"name": type(error).__name__, b"value": value, b"traceback": shown.getvalue()}
    pairs = [(key, encode(text, APART_MAX)) for key, text in parts.items()]
    marked = [(key, text + b" [cut short]" * (len(text) == APART_MAX)) for key, text in pairs]
    tell_engine(pack(b"exception", marked))
    return status
