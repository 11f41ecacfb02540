"""A call's arguments, checked and turned into the members of a JSON request."""

from __future__ import annotations

import json
import os
from binascii import b2a_base64
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypedDict

from ._body import Files, Input, Member
from ._cancel import Cancellation
from ._errors import InvalidRequestError

StrPath = str | os.PathLike[str]
Data = str | bytes | bytearray | memoryview
# Called with "stdout" or "stderr", and text. With an AsyncExecutor it may be a coroutine function.
OutputHandler = Callable[[str, str], object]

_MIB = 2**20
# The engine's own bounds, so that what it would refuse is not even encoded.
_MAX_MIB = {"code": 16, "files": 128, "stdin": 512}
_BULK = 65536


class CommandOptions(TypedDict, total=False):
    timeout: float | str | None
    agent_id: str | None
    metadata: Mapping[str, str] | None
    files: Mapping[str, Data] | None
    executable: Collection[StrPath] | None
    return_files: bool
    raw_output: bool
    on_output: OutputHandler | None
    cancel: Cancellation | None


class _ProgramOptions(CommandOptions, total=False):
    stdin: Data | None
    env: Mapping[str, str] | None


class _ScriptOptions(TypedDict, total=False):
    args: Sequence[StrPath] | None
    filename: StrPath | None
    save: bool


class ExecOptions(_ProgramOptions, total=False):
    limits: Mapping[str, Any] | None


class RunOptions(ExecOptions, _ScriptOptions, total=False):
    pass


class StepExecOptions(_ProgramOptions, total=False):
    atomic: bool
    cwd: StrPath | None


class StepRunOptions(StepExecOptions, _ScriptOptions, total=False):
    pass


def _plain(value: object) -> object:
    """What JSON makes of the other types that callers have at hand."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value)
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    raise TypeError(f"a value of type {type(value).__name__} has no meaning here")


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
).encode


def member(name: str, value: object) -> bytes:
    """`"name":value`. The engine judges the value, so that there is one set of rules."""
    try:
        return f'"{name}":{_encode(value)}'.encode()
    except (TypeError, ValueError) as error:
        raise InvalidRequestError(f"{name}: {error}") from None


def as_bytes(name: str, value: object) -> bytes:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    if not isinstance(value, str):
        raise InvalidRequestError(f"{name} must be str or bytes, not {type(value).__name__}")
    try:
        return value.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise InvalidRequestError(f"{name}: {error}") from None


def as_path(name: str, value: object) -> str:
    if not isinstance(value, (str, os.PathLike)):
        raise InvalidRequestError(f"{name} must be a path, not {type(value).__name__}")
    return os.fsdecode(value)


def _spelled(name: str, value: object) -> str:
    """A path in the workspace, with bytes that are not UTF-8 as the engine spells them."""
    path = as_path(name, value)
    if path.isascii():
        return path
    return path.translate({0xDC00 + byte: f"\ufffd%{byte:X}" for byte in range(0x80, 0x100)})


def _size_of(value: object) -> int:
    """With no copy; for text it may be too little."""
    if isinstance(value, memoryview):
        return value.nbytes
    return len(value) if isinstance(value, (str, bytes, bytearray)) else 0


def _check_size(name: str, size: int) -> None:
    if size > _MAX_MIB[name] * _MIB:
        raise InvalidRequestError(f"{name} is larger than {_MAX_MIB[name]}MiB", 413)


def data_member(name: str, value: object) -> bytes:
    _check_size(name, _size_of(value))
    if isinstance(value, str):
        try:
            return f'"{name}":{_encode(value)}'.encode()
        except UnicodeEncodeError:  # stray bytes, kept as surrogates
            pass
    encoded = b2a_base64(as_bytes(name, value), newline=False)
    return b'"%b_base64":"%b"' % (name.encode(), encoded)


def list_member(name: str, value: object) -> bytes:
    if isinstance(value, (str, bytes)) or not isinstance(value, Iterable):
        raise InvalidRequestError(f"{name} must be a list of strings, not {type(value).__name__}")
    return member(name, list(value))


def _input_member(value: object, local: bool) -> Member:
    _check_size("stdin", size := _size_of(value))
    # A server bounds the body, where text takes less room than its base64 would.
    if size < _BULK or (isinstance(value, str) and not local):
        return data_member("stdin", value)
    content = as_bytes("stdin", value)
    _check_size("stdin", len(content))
    return Input(content)


def _files_member(value: object) -> Member:
    if not isinstance(value, Mapping):
        raise InvalidRequestError("files must map paths to contents")
    _check_size("files", size := sum(map(_size_of, value.values())))
    contents = {
        _spelled("each key of files", path): as_bytes(f"files[{path!r}]", content)
        for path, content in value.items()
    }
    if size >= _BULK:
        member("files", list(contents))  # refuses a name that JSON can't carry
        return Files(contents)
    return member("files", {p: b2a_base64(c, newline=False).decode() for p, c in contents.items()})


def _executable_member(value: object) -> bytes:
    if isinstance(value, (str, bytes)) or not isinstance(value, Collection):
        raise InvalidRequestError(f"executable must be a list of paths, not {type(value).__name__}")
    return member("executable", [_spelled("each of executable", path) for path in value])


def _option_member(name: str, value: object, local: bool) -> Member:
    if name == "stdin":
        return _input_member(value, local)
    if name == "files":
        return _files_member(value)
    if name == "executable":
        return _executable_member(value)
    if name in ("filename", "cwd"):
        return member(name, _spelled(name, value))
    return list_member(name, value) if name == "args" else member(name, value)


_OURS = {"on_output": "a function", "cancel": "a fumehood.Cancellation"}


def option_members(
    options: Mapping[str, Any], known: frozenset[str], *, local: bool
) -> list[Member]:
    members = []
    for name, value in options.items():
        if name == "limits" and name not in known:
            raise InvalidRequestError("limits is for a single run: a session has its policy's")
        if name not in known:
            raise InvalidRequestError(
                f"unknown argument {name!r}; known: {', '.join(sorted(known))}"
            )
        if value is None:
            continue
        if name not in _OURS:
            members.append(_option_member(name, value, local))
        elif not (callable(value) if name == "on_output" else isinstance(value, Cancellation)):
            raise InvalidRequestError(f"{name} must be {_OURS[name]}")
    return members
