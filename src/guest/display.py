"""Values as a notebook shows them: display(), and the last expression of a step."""

from __future__ import annotations

import sys

import figures
import library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "application/pdf": "_repr_pdf_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
}
TEXT_MAX = 1 << 20


def ask(value: object, method: str, **options: None) -> Any:
    """The method is looked for on the class, since some objects claim to have every attribute."""
    if getattr(type(value), method, None) is None:
        return None
    try:
        answer = getattr(value, method)(**options)
    except Exception:  # the plain text is still to come
        return None
    return answer[0] if isinstance(answer, tuple) and answer else answer


def encode(mime_type: str, data: Any) -> bytes:
    if isinstance(data, (bytes, bytearray)):
        is_text = mime_type.startswith("text/") or mime_type.endswith(("+xml", "json", "script"))
        return bytes(data) if is_text else figures.base64(bytes(data))
    if not isinstance(data, str):
        with library.OwnPath():
            import json

        data = json.dumps(data, default=str)
    return str(data).encode("utf-8", "replace")


def plain_text(value: Any) -> str:
    """IPython's `Pretty` has its text nowhere else."""
    kind = type(value)
    is_pretty = (kind.__module__, kind.__name__) == ("IPython.core.display", "Pretty")
    return str(value.data) if is_pretty else repr(value)


def forms(value: object) -> dict[str, Any]:
    """Plain text comes last."""
    bundle = ask(value, "_repr_mimebundle_", include=None, exclude=None)
    found = dict(bundle) if isinstance(bundle, dict) else {}
    for mime_type, method in METHODS.items():
        if mime_type not in found and not (mime_type == "image/jpeg" and "image/png" in found):
            found[mime_type] = ask(value, method)
    text = found.pop("text/plain", None) or plain_text(value)
    if len(text) > TEXT_MAX:
        text = f"{text[: TEXT_MAX // 2]}\n[...]\n{text[-TEXT_MAX // 2 :]}"
    found["text/plain"] = text
    return {str(key): data for key, data in found.items() if data is not None}


def publish(data: dict[str, Any], *_: object, role: bytes = b"", **__: object) -> None:
    if figures.captured is not None:
        figures.captured.append(data)
        return
    for place, mime_type in enumerate(sorted(data, key="text/plain".__eq__), 1):
        encoded = encode(mime_type, data[mime_type])
        figures.send_output(mime_type, encoded, role if place == len(data) else b"form")


def shows_itself(value: object) -> bool:
    kind = type(value)
    return hasattr(kind, "_ipython_display_") and not hasattr(kind, "_repr_mimebundle_")


class DisplayHandle:
    """An output can't be changed once it is sent, so an update is one more."""

    def __init__(self, display_id: object = None) -> None:
        self.display_id = display_id

    def display(self, value: object, **options: Any) -> None:
        display(value, **options)

    update = display


def display(*values: Any, raw: bool = False, **options: Any) -> DisplayHandle | None:
    """Takes the arguments of IPython's."""
    figure_module = sys.modules.get("matplotlib.figure")
    include, exclude = options.get("include"), options.get("exclude") or ()
    role = options.get("_role", b"")
    for value in values:
        if figure_module and isinstance(value, figure_module.Figure):
            figures.send(value, again=True, role=role)
        elif shows_itself(value):
            value._ipython_display_()
        else:
            data = value if raw else forms(value)
            wanted = (key for key in data if key in (include or data) and key not in exclude)
            publish({key: data[key] for key in wanted}, role=role)
    return DisplayHandle(options["display_id"]) if options.get("display_id") else None


def display_own(value: object) -> None:
    """A step's last expression."""
    display(value, _role=b"value")


def update_display(value: object, *, display_id: object, **options: Any) -> None:
    display(value, **options)


def clear_output(wait: bool = False) -> None:
    """What has been sent stays."""


# By their names in IPython.display.
FUNCTIONS = {
    "display": display,
    "update_display": update_display,
    "clear_output": clear_output,
    "publish_display_data": publish,
}
