"""One use of a magic: its text, and the variables of the code around it."""

from __future__ import annotations

import sys

import cells
import library
import magic_syntax as syntax
from failure import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any, Callable

    from magic_syntax import Magic

CONVERSIONS: dict[str, Callable[[object], str]] = {"r": repr, "a": ascii, "s": format, "$": format}
SHELL_SYNTAX = frozenset(";&|<>()`$\\'\"\n")


def say(text: str) -> None:
    print(text, file=sys.stdout)


class Call:
    def __init__(self, magic: Magic, path: str, frame: FrameType, strict: bool) -> None:
        self.magic, self.path, self.strict = magic, path, strict
        self.globals = self.names = frame.f_globals
        if frame.f_locals is not self.globals:
            self.names = {**self.globals, **frame.f_locals}

    def expanded(self, text: str | None = None, for_shell: bool = False) -> str:
        """The rest of its line, with the fields filled in: all, or as in IPython none."""
        text = self.magic.rest if text is None else text
        parts = syntax.template(text)
        try:
            values = [
                field and CONVERSIONS[conversion](eval(syntax.to_bytes(field), self.names))
                for _, field, conversion in parts
            ]
            text = "".join(part[0] + value for part, value in zip(parts, values))
        except Exception:
            values = [field for _, field, _ in parts]
        # The validator took each field for plain words.
        if for_shell and self.strict and not SHELL_SYNTAX.isdisjoint("".join(values)):
            raise UsageError("a value has shell syntax in it, which the validator has not seen")
        return text

    def words(self, text: str | None = None) -> list[str]:
        with library.OwnPath():
            import shlex

        try:
            return shlex.split(self.expanded() if text is None else text, comments=True)
        except ValueError as error:
            raise UsageError(f"{self.magic.name}: {error}") from None

    def compile_line(self, magic: Magic) -> CodeType:
        return cells.compile_cell(syntax.to_bytes(magic.rest), self.path, magic.line, magic.column)

    def compile_body(self) -> CodeType:
        return cells.compile_cell(syntax.to_bytes(self.magic.body), self.path, self.magic.line + 1)

    def run(self, code: CodeType) -> Any:
        """Returns the value of its last expression."""
        (cells.run_coroutine if code.co_flags & cells.IS_COROUTINE else exec)(code, self.names)
        return self.names.pop(cells.VALUE, None)
