"""OpenTelemetry spans. Import it only once the application has imported `opentelemetry.trace`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace

# Where the method says what is done, and the path does not.
_NAMES = {
    "POST sessions": "session.open",
    "GET sessions/": "session.attach",
    "DELETE sessions/": "session.close",
    "GET sessions/files/": "session.read_file",
    "PUT sessions/files/": "session.write_file",
    "DELETE sessions/files/": "session.remove",
    "GET sessions/files": "session.list_files",
    "PUT sessions/archive": "session.upload",
    "GET sessions/archive": "session.download",
    "POST sessions/processes": "session.start",
    "DELETE sessions/shells/": "session.shell.close",
}
_SINGULARS = {"sessions": "session", "processes": "process", "shells": "shell"}
_RESULT_FIELDS = ("request_id", "status", "exit_code", "signal", "limit")


def is_on() -> bool:
    """A package may have imported the API for an application that has set up no SDK."""
    provider = trace.get_tracer_provider()
    return (
        not isinstance(provider, (trace.ProxyTracerProvider, trace.NoOpTracerProvider))
        or trace.get_current_span().get_span_context().is_valid
    )


def _name(method: str, parts: list[str]) -> str:
    """Every second part of a path is an id or a file's name, which no span's name may hold."""
    words, names_one = parts[::2], len(parts) % 2 == 0
    if name := _NAMES.get(f"{method} {'/'.join(words)}{'/' * names_one}"):
        return name
    name = ".".join([*(_SINGULARS.get(word, word) for word in words[:-1]), words[-1]])
    return f"{name}.{method.lower()}" if names_one else name


class Span:
    def __init__(self, span: trace.Span) -> None:
        self._span = span

    def header(self) -> str:
        """The line of a request's head, or nothing."""
        context = self._span.get_span_context()
        if not context.is_valid:
            return ""
        ids = f"{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"
        return f"traceparent: 00-{ids}\r\n"

    def describe(self, result: Mapping[str, Any], metadata: Mapping[str, str] | None) -> None:
        """Neither code nor output goes in a span, and so not the message either."""
        isolation = result.get("isolation") or {}
        fields = {name: result.get(name) for name in _RESULT_FIELDS}
        fields |= {f"isolation.{name}": isolation.get(name) for name in ("level", "warm")}
        fields |= {f"usage.{name}": value for name, value in result.get("usage", {}).items()}
        fields |= {f"metadata.{name}": value for name, value in (metadata or {}).items()}
        self._span.set_attributes({f"fumehood.{k}": v for k, v in fields.items() if v is not None})
        # A program that fails is a call that worked.
        if result["status"] == "internal_error":
            self._span.set_status(trace.StatusCode.ERROR)


@contextmanager
def call(line: str, server: str | None) -> Iterator[Span]:
    """For a request such as "POST /v1/run"."""
    method, _, target = line.partition(" ")
    parts = target.partition("?")[0].split("/")[2:]
    attributes = {"fumehood.server": server} if server else {}
    if parts[0] == "sessions" and len(parts) > 1:
        attributes["fumehood.session_id"] = parts[1]
    with trace.get_tracer("fumehood").start_as_current_span(
        f"fumehood.{_name(method, parts)}", kind=trace.SpanKind.CLIENT, attributes=attributes
    ) as span:
        yield Span(span)


@contextmanager
def batch() -> Iterator[None]:
    with trace.get_tracer("fumehood").start_as_current_span("fumehood.map"):
        yield
