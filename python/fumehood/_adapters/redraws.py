"""Progress bars, as they look in the end. MCP's twin of this is src/mcp/redraws.c."""

from __future__ import annotations

import re

from .._result import Result

_SCREEN_ROWS = 64
_REDRAW = r"\r|\x08|\x1b\[[0-9]{0,4}[AFGK]"
_IS_REDRAWN = re.compile(rf"(?!\r\n)(?:{_REDRAW})")
_CONTROL = re.compile(rf"(\n|{_REDRAW})")


def settled(result: Result) -> Result:
    return Result({**result, **{name: last_state(result[name]) for name in ("stdout", "stderr")}})


def last_state(text: str) -> str:
    """What is written from the start of a line replaces that line."""
    if not _IS_REDRAWN.search(text):
        return text
    lines: list[list[str]] = [[]]
    row, at_start = 0, True
    for index, part in enumerate(_CONTROL.split(text)):
        line = lines[row]
        if index % 2 == 0:
            if part and at_start and line:
                line.clear()
                part = part if part.strip(" ") else ""
            line += part
            at_start &= not part
        elif part == "\n":
            row, at_start = row + 1, True
            if row == len(lines):
                lines.append([])
        elif part == "\b":
            del line[-1:]
        elif part[-1] == "K":
            if at_start or int(part[2:-1] or 0):
                line.clear()
        else:
            if part[-1] in "AF":
                row = max(row - (int(part[2:-1] or 0) or 1), len(lines) - _SCREEN_ROWS, 0)
            at_start |= part[-1] != "A"
    while len(lines) > row + 1 and not lines[-1]:
        lines.pop()
    return "\n".join(map("".join, lines))
