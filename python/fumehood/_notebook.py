"""A Result as HTML. All that the code made is hostile, and a notebook's page can run commands."""

from __future__ import annotations

from binascii import b2a_base64
from collections.abc import Iterable
from html import escape
from typing import Protocol

_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml"})
# The frame's empty `sandbox` stops scripts and forms. This stops it from fetching anything, which
# would carry data out by way of the reader's browser.
_FRAME_HEAD = (
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
    # A click on a link then asks for a new window, which the sandbox refuses.
    '<base target="_blank">'
)


class Output(Protocol):
    @property
    def mime_type(self) -> str: ...
    @property
    def data(self) -> str: ...
    @property
    def is_text(self) -> bool: ...


def render(heading: str, stdout: str, stderr: str, outputs: Iterable[Output]) -> str:
    parts = [f"<div><b>{escape(heading)}</b></div>"]
    if stdout:
        parts.append(_text(stdout))
    if stderr:
        parts.append(f'<pre style="background:#f002">{escape(stderr)}</pre>')
    parts += map(_output, outputs)
    return f"<div>{''.join(parts)}</div>"


def _text(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def _output(output: Output) -> str:
    kind = output.mime_type
    if kind in _IMAGE_TYPES:  # inside <img>, an SVG can neither run scripts nor fetch
        data = b2a_base64(output.data.encode()).decode() if output.is_text else output.data
        return f'<img alt="figure" src="data:{kind};base64,{escape(data.strip())}">'
    if kind == "text/html":
        return (
            f'<iframe sandbox="" srcdoc="{escape(_FRAME_HEAD + output.data)}" '
            'style="width:100%;height:20em;border:0;background:white"></iframe>'
        )
    return _text(output.data if kind.startswith("text/") else f"[{kind}]")
