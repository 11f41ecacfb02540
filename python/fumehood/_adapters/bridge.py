"""Calls from a sandbox to tools on the host, with data only.

This file is used on both sides, so it needs only the standard library of Python 3.8. Inside, a
call is written to a file and announced on standard error; the host writes the answer beside it.
"""

from __future__ import annotations

import binascii
import datetime
import decimal
import json
import math
import os
import sys
import time
from collections.abc import Callable
from typing import Any

ANNOUNCEMENT = "\0fumehood-call:{}\0"
CALL_FILE = ".fumehood-call-{}"
ANSWER_FILE = ".fumehood-answer-{}"
FINAL_ANSWER = "final_answer"
GUARD = "_fumehood_tool"

_BYTES_PER_PIXEL = {"L": 1, "RGB": 3, "RGBA": 4}


def _is(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def encode(value: Any, fallback: Callable[[Any], str] | None = None) -> Any:
    """As JSON: a scalar, a list, or {kind: parts}. TypeError for what is not data."""

    def each(items: Any) -> list[Any]:
        return [encode(item, fallback) for item in items]

    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    for container in (tuple, set, frozenset):
        if isinstance(value, container):
            return {container.__name__: each(value)}
    if isinstance(value, (bytes, bytearray)):
        return {"bytes": binascii.b2a_base64(value).decode()}
    for kind in (datetime.datetime, datetime.date, decimal.Decimal, complex):
        if isinstance(value, kind):
            return {kind.__name__: str(value)}
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if _is(value, "numpy", "generic") and not _is(value.item(), "numpy", "generic"):
        return encode(value.item(), fallback)
    if _is(value, "numpy", "ndarray"):
        return {"array": encode(value.tolist(), fallback)}
    if _is(value, "pandas", "DataFrame"):
        table = value.to_dict("split")
        return {"table": each([table["data"], table["index"], table["columns"]])}
    if _is(value, "PIL.Image", "Image"):
        image = value.to_raw() if hasattr(value, "to_raw") else value
        image = image if image.mode in _BYTES_PER_PIXEL else image.convert("RGBA")
        return {"image": each([image.mode, *image.size, image.tobytes()])}
    if fallback is None:
        raise TypeError(f"only data can cross the sandbox's wall, not a {type(value).__name__}")
    return fallback(value)


def _image(parts: list[Any]) -> Any:
    """From bare pixels, so that no image parser on the host meets the code's bytes."""
    mode, width, height, pixels = parts
    if min(width, height) < 1 or width * height * _BYTES_PER_PIXEL[mode] != len(pixels):
        raise ValueError("an image's size does not match its pixels")
    return __import__("PIL.Image").Image.frombytes(mode, (width, height), pixels)


def _array(items: Any) -> Any:
    # Text stays in objects: a fixed width would let one long string multiply the array's size.
    numpy = __import__("numpy")
    loose = numpy.array(items, dtype=object)
    numbers = all(isinstance(item, (int, float, complex)) for item in loose.flat)
    return numpy.array(items) if numbers else loose


def _table(parts: list[Any]) -> Any:
    rows, index, columns = parts
    if len(rows) != len(index) or any(len(row) != len(columns) for row in rows):
        raise ValueError("a table's rows do not match its labels")
    return __import__("pandas").DataFrame(rows, index, columns)


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "bytes": binascii.a2b_base64,
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "Decimal": decimal.Decimal,
    "complex": complex,
    "array": _array,
    "table": _table,
    "image": _image,
}


def decode(value: Any) -> Any:
    """Builds only the kinds in the table above, whatever `value` says."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, parts),) = value.items()
    return _DECODERS[kind](decode(parts))


class ToolError(Exception):
    """A tool failed on the host."""


class _Guard:
    """Takes what the code would do to a tool's name."""

    def _refuse(self, name: str, value: object = None) -> None:
        raise NameError(f"Cannot assign to name {name!r}: it is a tool, and would be erased")

    __setattr__ = __delattr__ = _refuse


def _call(folder: str, name: str, arguments: object) -> Any:
    key = os.urandom(8).hex()
    call, answer = (os.path.join(folder, each.format(key)) for each in (CALL_FILE, ANSWER_FILE))
    request = json.dumps([name, encode(arguments, str if name == FINAL_ANSWER else None)])
    try:
        with open(call, "w") as file:
            file.write(request)
        os.write(2, ANNOUNCEMENT.format(key).encode())
        pause_s = 0.0005
        while not os.path.exists(answer):  # the step's timeout bounds this
            time.sleep(pause_s)
            pause_s = min(pause_s * 1.5, 0.05)
        with open(answer) as file:
            reply = json.load(file)
    finally:
        for path in filter(os.path.exists, (call, answer)):
            os.unlink(path)
    if "error" in reply:
        raise ToolError(reply["error"])
    if name == FINAL_ANSWER:
        raise SystemExit(0)  # which `except Exception` lets through
    return decode(reply["value"])


def install(module: dict[str, Any], tools: list[str], variables: str, from_math: list[str]) -> None:
    """Inside: makes these names all that `import *` takes from `module`."""
    folder = os.path.dirname(os.path.abspath(module["__file__"]))
    for path in (module["__file__"], module.get("__cached__")):
        if path and os.path.exists(path):
            os.unlink(path)

    def stub(name: str) -> Callable[..., Any]:
        def tool(*args: Any, **kwargs: Any) -> Any:
            return _call(folder, name, [list(args), kwargs])

        tool.__name__ = tool.__qualname__ = name
        return tool

    # In a module of their own, so that none of their names can replace one that this file uses.
    names = {name: getattr(math, name) for name in from_math}
    names.update(decode(json.loads(variables)))
    names.update({name: stub(name) for name in tools}, **{GUARD: _Guard()})
    exports = type(sys)(module["__name__"])
    vars(exports).update(names, __all__=list(names), _bridge=sys.modules[module["__name__"]])
    sys.modules[module["__name__"]] = exports
