"""What a run gives back: read-only views of the engine's JSON, unpacked only when read."""

from __future__ import annotations

from binascii import a2b_base64
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from ._errors import InvalidRequestError

Status = Literal["ok", "error", "rejected", "timeout", "limit", "cancelled", "internal_error"]


class Record(Mapping[str, Any]):
    """A JSON object whose keys are also attributes."""

    __slots__ = ("_fields",)

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        shown = (f"{k}={v!r}" for k, v in self._fields.items() if not k.endswith("_base64"))
        return f"{type(self).__name__}({', '.join(shown)})"

    def __reduce__(self) -> tuple[type[Record], tuple[dict[str, Any]]]:
        return type(self), (self._fields,)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._fields})

    if not TYPE_CHECKING:  # so that a type checker still catches a misspelt field

        def __getattr__(self, name: str) -> Any:
            try:
                return self._fields[name]
            except KeyError:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}") from None

    def to_dict(self) -> dict[str, Any]:
        """A copy made of plain dicts and lists, as `--json` prints it."""
        from copy import deepcopy

        return deepcopy(self._fields)

    def _bytes(self, name: str, option: str) -> bytes:
        encoded = self._fields.get(f"{name}_base64")
        if encoded is None:
            raise InvalidRequestError(f"no bytes came back for {name}: ask with {option}=True")
        return a2b_base64(encoded)


class Denial(Record):
    """Something that the code tried and the policy refused."""

    __slots__ = ()
    kind: Literal["read", "write", "network", "command", "syscall"]
    target: str
    hint: str


class Output(Record):
    """A figure or a displayed value. `data` is base64 for binary types."""

    __slots__ = ()
    mime_type: str
    data: str

    @property
    def is_text(self) -> bool:
        kind = self.mime_type
        return kind.startswith("text/") or kind.endswith(("json", "xml", "javascript"))

    @property
    def content(self) -> bytes:
        """The bytes to save to a file."""
        return self.data.encode() if self.is_text else a2b_base64(self.data)


class File(Record):
    """A regular file that the run created or changed."""

    __slots__ = ()
    path: str
    size: int

    @property
    def content(self) -> bytes:
        """Its bytes, if the run had `return_files=True`."""
        return self._bytes("content", "return_files")


class Link(Record):
    """A symbolic link that the run made. The code chose `target`, so don't follow it."""

    __slots__ = ()
    path: str
    type: Literal["link"]
    target: str | None


class Entry(Record):
    """One line of a session's file listing."""

    __slots__ = ()
    path: str
    size: int
    type: Literal["file", "directory", "link", "other"]


class Stat(Entry):
    """What a name in a session is. Of a link, it describes the link."""

    __slots__ = ()
    mode: int
    modified: float  # seconds since 1970
    target: str | None


class StepLimits(Record):
    """What a session's policy gives each step. None is unlimited."""

    __slots__ = ()
    timeout: float | None  # seconds
    output: int | None  # bytes of each stream


class Usage(Record):
    __slots__ = ()
    wall_ms: float
    cpu_ms: float
    peak_memory_bytes: int


class Layer(Record):
    __slots__ = ()
    state: Literal["enforced", "best_effort", "none"]
    mechanism: str


class Layers(Record):
    """Each layer by its name."""

    __slots__ = ()

    def __getitem__(self, key: str) -> Layer:
        return Layer(self._fields[key])

    def __getattr__(self, name: str) -> Layer:
        if name not in self._fields:
            raise AttributeError(f"there is no layer {name!r}")
        return self[name]


class Isolation(Record):
    """The walls that really applied."""

    __slots__ = ()
    level: Literal["namespaces", "landlock"]
    warm: bool

    @property
    def layers(self) -> Layers:
        return Layers(self._fields["layers"])


class Result(Record):
    """How a run ended, and what it printed and made."""

    __slots__ = ()
    request_id: str
    status: Status
    exit_code: int | None
    signal: int | None
    stdout: str
    stderr: str
    truncated: bool
    limit: str | None
    message: str | None
    violations: list[str]

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def denials(self) -> list[Denial]:
        return [Denial(item) for item in self._fields["denials"]]

    @property
    def outputs(self) -> list[Output]:
        return [Output(item) for item in self._fields["outputs"]]

    @property
    def files(self) -> list[File]:
        return [File(item) for item in self._fields["files"]]

    @property
    def links(self) -> list[Link]:
        return [Link(item) for item in self._fields.get("links", ())]

    @property
    def deleted(self) -> list[str]:
        """The files, links and folders that the run removed, or moved elsewhere."""
        return list(self._fields.get("deleted", ()))

    @property
    def change_set(self) -> str | None:
        """Under review, the id of its changes; None if a single run left none."""
        found: str | None = self._fields.get("change_set")
        return found

    @property
    def usage(self) -> Usage:
        return Usage(self._fields["usage"])

    @property
    def isolation(self) -> Isolation:
        return Isolation(self._fields["isolation"])

    @property
    def stdout_bytes(self) -> bytes:
        """The exact bytes, if the run had `raw_output=True`."""
        return self._bytes("stdout", "raw_output")

    @property
    def stderr_bytes(self) -> bytes:
        """The exact bytes, if the run had `raw_output=True`."""
        return self._bytes("stderr", "raw_output")

    @property
    def warnings(self) -> list[str]:
        return list(self._fields.get("warnings", ()))

    @property
    def session_id(self) -> str | None:
        return self._fields.get("session_id")

    @property
    def state_lost(self) -> bool:
        """The session's interpreter had to be killed, so its variables are gone."""
        return bool(self._fields.get("state_lost"))

    @property
    def rolled_back(self) -> bool:
        """This atomic step failed and was undone."""
        return bool(self._fields.get("rolled_back"))

    def _repr_html_(self) -> str:
        from ._notebook import render

        heading = f"{self.status}: {self.message}" if self.message else self.status
        return render(heading, self.stdout, self.stderr, self.outputs)


class Mark(str):
    """A session's checkpoint. `warnings` says what a rollback to it won't undo."""

    warnings: list[str]


class Snapshot(Record):
    """A session's state on disk. `size` is in bytes, and `warnings` says what it lacks."""

    session_id: str
    created: str
    size: int
    has_variables: bool
    agent_id: str | None
    metadata: dict[str, str]
    warnings: list[str]

    @property
    def id(self) -> str:
        return str(self._fields["snapshot_id"])
