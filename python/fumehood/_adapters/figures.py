"""What a script showed, as files in its work directory: a model gets only text from AutoGen."""

from __future__ import annotations

import re
from hashlib import sha256

from .._result import Output, Result
from .folder import Folder

EXTENSIONS = {"image/png": "png", "image/jpeg": "jpg", "image/svg+xml": "svg", "text/html": "html"}

_PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".pdf", ".gif", ".webp", ".eps", ".tif", ".tiff")
_SHOWS = re.compile(r"\b(?:show|display)\b")


def content_of(output: Output) -> bytes:
    try:
        return output.content
    except ValueError:  # the code's own `_repr_png_` gave text that is not base64
        return output.data.encode()


def save_shown(result: Result, code: str, folder: Folder) -> str:
    """Returns a line for each. A result also has the figures that were merely left open, and a
    script that saved its own pictures needs no copies of those."""
    saved_its_own = any(file.path.lower().endswith(_PICTURES) for file in result.files)
    if saved_its_own and not _SHOWS.search(code):
        return ""
    return "".join(_save(output, folder) for output in result.outputs)


def _save(output: Output, folder: Folder) -> str:
    if output.mime_type not in EXTENSIONS:
        return f"{output.data}\n" if output.mime_type == "text/plain" else ""
    content = content_of(output)
    name = f"figure-{sha256(content).hexdigest()[:12]}.{EXTENSIONS[output.mime_type]}"
    try:
        folder.write(name, content)
    except OSError as error:
        return f"A figure could not be saved: {error}\n"
    return f"Figure saved to {name}\n"
