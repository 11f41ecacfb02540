"""`IPython.display`, for a session whose interpreter has no IPython."""

from __future__ import annotations

import os
import sys

import display
import figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A library that finds the module asks for these.
VERSION = (9, 0, 0, "")
IMAGE_STARTS = {b"\xff\xd8": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}


def escape(value: object) -> str:
    return str(value).replace("&", "&amp;").replace("<", "&lt;").replace('"', "&quot;")


def tag(name: str, **attributes: object) -> str:
    pairs = "".join(f' {key}="{escape(value)}"' for key, value in attributes.items() if value)
    return f"<{name}{pairs}>"


class DisplayObject:
    mime_type = "text/plain"

    def __init__(self, data: Any = None, url: Any = None, filename: Any = None, **options: Any):
        if isinstance(data, str) and data.startswith(("http://", "https://")):
            data, url = None, data
        elif isinstance(data, os.PathLike) or (isinstance(data, str) and self.is_path(data)):
            data, filename = None, data
        if filename is not None:
            with open(filename, "rb") as file:
                data = file.read()
        self.data, self.url, self.filename = data, url, filename
        self.width, self.height = options.get("width"), options.get("height")

    def is_path(self, text: str) -> bool:
        return os.path.isfile(text)

    def __repr__(self) -> str:
        return f"<IPython.core.display.{type(self).__name__} object>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return {self.mime_type: self.data}


class Math(DisplayObject):
    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return {"text/latex": f"$\\displaystyle {self.data.strip('$')}$"}


class Image(DisplayObject):
    def is_path(self, text: str) -> bool:
        """Any other text is base64, which has no dot."""
        return "." in text or os.path.isfile(text)

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        if self.data is None:
            return {"text/html": tag("img", src=self.url, width=self.width, height=self.height)}
        start = self.data[:4] if isinstance(self.data, bytes) else b""
        kinds = (kind for mark, kind in IMAGE_STARTS.items() if start.startswith(mark))
        return {next(kinds, "image/png"): self.data}


class Audio(Image):
    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        source = self.url or self.filename
        if isinstance(self.data, bytes):
            source = f"data:;base64,{figures.base64(self.data).decode()}"
        name = type(self).__name__.lower()
        return {"text/html": source and f"{tag(name, src=source, controls='controls')}</{name}>"}


class Video(Audio):
    pass


class IFrame(DisplayObject):
    mime_type = "text/html"

    def __init__(self, src: str, width: object = None, height: object = None, **_: object):
        self.data = tag("iframe", src=src, width=width, height=height) + "</iframe>"


class FileLink(DisplayObject):
    mime_type = "text/html"

    def __init__(self, path: object, *_: object, **__: object):
        self.path, self.data = path, f"{tag('a', href=path)}{escape(path)}</a>"

    def __repr__(self) -> str:
        return os.path.abspath(str(self.path))


TEXTS = {
    "HTML": "text/html",
    "Markdown": "text/markdown",
    "Latex": "text/latex",
    "SVG": "image/svg+xml",
    "JSON": "application/json",
    "Javascript": "application/javascript",
    "Pretty": "text/plain",
    "Code": "text/plain",
}


def display_as(mime_type: str) -> Any:
    def show(*values: Any, raw: bool = False, **_: object) -> None:
        for value in values:
            display.display({mime_type: value} if raw else value, raw=raw)

    return show


def contents() -> dict[str, Any]:
    names: dict[str, Any] = {kind.__name__: kind for kind in (Math, Image, Audio, Video, IFrame)}
    names.update(display.FUNCTIONS, FileLink=FileLink, DisplayObject=DisplayObject)
    for name, mime_type in TEXTS.items():
        names[name] = type(name, (DisplayObject,), {"mime_type": mime_type})
    for name, mime_type in {**TEXTS, "png": "image/png", "jpeg": "image/jpeg"}.items():
        names[f"display_{name.lower()}"] = display_as(mime_type)
    return names


CONTENTS = contents()


class Loader:
    @staticmethod
    def create_module(spec: Any) -> None:
        return None

    @staticmethod
    def exec_module(module: Any) -> None:
        if module.__name__ == "IPython":
            vars(module).update(get_ipython=lambda: None, version_info=VERSION, __version__="9.0.0")
            module.display = type(sys)("IPython.display")
            vars(module.display).update(CONTENTS)
        elif module.__name__.endswith(".display"):
            vars(module).update(CONTENTS)
