"""Finds IPython's escapes in a cell that is not plain Python. It runs nothing.

The supervisor validates what this finds and the worker runs it, so both read a cell alike.
"""

from __future__ import annotations

import _ast
from _string import formatter_parser  # type: ignore[import-not-found,unused-ignore]

# In the Python that a cell becomes, a call of this with a number stands for each magic.
CALL = "__magic__"
QUOTES = ("'''", '"""', "'", '"')
# A cell of one line may leave out the `%` of these.
AUTOMATIC = "pip conda uv cd ls cat cp mv rm mkdir rmdir env run time timeit matplotlib".split()


class Magic:
    """`name` is as written, such as "%time" or "%%bash"; "!" and "!!" are names too. `column` is
    the byte of its line at which `rest` starts. Only a cell magic has a `body`."""

    def __init__(self, name: str, rest: str, line: int, column: int, body: str = "") -> None:
        self.name, self.line, self.body = name, line, body
        self.rest = rest.strip()
        self.column = column + len(rest) - len(rest.lstrip())

    def options(self, with_value: str, flags: str) -> tuple[dict[str, str], Magic]:
        """Its leading one-letter options, and itself without them."""
        found, rest = {}, self.rest
        while len(rest) > 1 and rest[0] == "-" and rest[1] in with_value + flags:
            word, _, after = rest.partition(" ")
            if word[1] in with_value:
                value, _, after = rest[2:].lstrip().partition(" ")
                found[word[1]] = value
            elif word[1:].strip(flags):
                break
            else:
                found.update(dict.fromkeys(word[1:], ""))
            rest = after.lstrip()
        column = self.column + len(self.rest) - len(rest)
        return found, Magic(self.name, rest, self.line, column, self.body)


def to_text(source: bytes) -> str:
    text = source.decode("utf-8", "surrogateescape").lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def parses(source: bytes, mode: str = "exec") -> bool:
    try:
        compile(source, "", mode, _ast.PyCF_ONLY_AST, True)
    except SyntaxError:
        return False
    return True


def end_of_line(text: str, at: int) -> int:
    end = text.find("\n", at)
    return len(text) if end < 0 else end


def skip_string(text: str, at: int) -> int:
    """From its opening quote. One that is never closed ends with its line, or with the text."""
    before = text[max(at - 3, 0) : at].lower()
    prefix = before[len(before.rstrip("abcdefghijklmnopqrstuvwxyz")) :]
    has_fields = prefix in ("f", "fr", "rf", "t", "tr", "rt")
    quote = next(quote for quote in QUOTES if text.startswith(quote, at))
    at += len(quote)
    while at < len(text) and not text.startswith(quote, at):
        if text[at] == "\n" and len(quote) == 1:
            return at
        if text[at] == "\\":
            is_named = text.startswith("N{", at + 1) and "r" not in prefix
            at += 3 if is_named else 1 if text.startswith("{", at + 1) else 2
        elif has_fields and text[at] == "{":
            at = at + 2 if text.startswith("{{", at) else skip_field(text, at + 1)
        else:
            at += 1
    return at + len(quote)


def skip_field(text: str, at: int) -> int:
    """Of an f-string. Its expression is code, and its format is text with fields of its own."""
    at = skip_code(text, at, ":}")
    while at < len(text) and text[at] != "}":
        at = skip_field(text, at + 1) if text[at] == "{" else at + 1
    return at + 1


def skip_code(text: str, at: int, stops: str) -> int:
    """To the first of `stops` that is outside strings, comments and brackets, or to the end."""
    depth = 0
    while at < len(text) and (depth or text[at] not in stops):
        if text[at] in "'\"":
            at = skip_string(text, at)
        elif text[at] == "#":
            at = end_of_line(text, at)
        else:
            depth = max(depth + (text[at] in "([{") - (text[at] in ")]}"), 0)
            at += 2 if text[at] == "\\" else 1
    return min(at, len(text))


def skip_blanks(text: str, at: int) -> int:
    while text.startswith((" ", "\t"), at):
        at += 1
    return at


def is_escape(text: str, at: int) -> bool:
    if text.startswith("%", at):
        return text[at + 1 : at + 3].lstrip("%")[:1].isidentifier()
    return text.startswith("!", at) and not text.startswith("!=", at)


def find_escape(text: str, start: int) -> tuple[int, int]:
    """For the statement at `start`: where its escape is, or -1, and where the statement ends."""
    at = skip_blanks(text, start)
    if not is_escape(text, at):
        end = skip_code(text, at, "=\n")
        at = skip_blanks(text, end + 1)
        if not text.startswith("=", end) or not is_escape(text, at):
            return -1, skip_code(text, end, "\n")
    end = end_of_line(text, at)
    while text[end - 1] == "\\" and end < len(text):
        end = end_of_line(text, end + 1)
    return at, end


def read_escape(before: str, escape: str, line: int) -> Magic:
    escape = escape.replace("\\\n", " ")
    name = escape.split(None, 1)[0] if escape[0] == "%" else "!!" if escape[:2] == "!!" else "!"
    magic = Magic(name, escape[len(name) :], line, len(to_bytes(before + name)))
    if name == "!" and before.strip():
        magic.name = "!!"
    return magic


def read_question(statement: str, line: int) -> Magic | None:
    """`name?` and `?name`."""
    asked = statement.strip()
    name = asked.strip("?")
    if name == asked or not all(part.isidentifier() for part in name.split(".")):
        return None
    return Magic("%pinfo2" if "??" in asked else "%pinfo", name, line, statement.index(name))


def call_of(number: int, width: int) -> str:
    """As wide as the magic, so that a traceback does not underline a part of it."""
    return f"{CALL}({number}".ljust(width - 1) + ")"


def without_margin(text: str) -> str:
    """A cell may be indented as a whole."""
    lines = text.split("\n")
    top = next((line for line in lines if line.strip()), "")
    margin = top[: skip_blanks(top, 0)]
    return "\n".join(line[len(margin) :] if line.startswith(margin) else line for line in lines)


def read_cell_magic(text: str, line: int) -> Magic | None:
    at = 0
    while at < len(text) and text[at : end_of_line(text, at)].lstrip()[:1] in ("", "#"):
        at, line = end_of_line(text, at) + 1, line + 1
    if not text.startswith("%%", at) or not is_escape(text, at):
        return None
    head, _, body = text[at:].partition("\n")
    magic = read_escape("", head, line)
    magic.body = body if body.endswith("\n") else body + "\n"
    return magic


def translate(source: bytes, line: int = 1, number: int = 0) -> tuple[bytes, list[Magic]]:
    """Python with the same lines as `source`, which starts on `line`, and the magics that it
    calls, which are numbered from `number`."""
    text = without_margin(to_text(source))
    if magic := read_cell_magic(text, line):
        width = magic.column + len(to_bytes(magic.rest))
        return to_bytes("\n" * (magic.line - line) + call_of(number, width)), [magic]
    words = text.split(None, 1)
    if words and words[0] in AUTOMATIC and "\n" not in text.strip():
        if not words[-1].startswith(("=", "(")):
            text = text.replace(words[0], "%" + words[0], 1)
    statements, start = [], 0
    magics: list[Magic] = []
    while start <= len(text):
        at, end = find_escape(text, start)
        statement = text[start:end]
        if at >= 0:
            magic = read_escape(text[start:at], text[at:end], line + text.count("\n", start, at))
        elif magic := read_question(statement, line):
            at = skip_blanks(text, start)
        if magic:
            call = call_of(number + len(magics), len(to_bytes(text[at:end].partition("\n")[0])))
            statement = text[start:at] + call + "\n" * text.count("\n", at, end)
            magics.append(magic)
        statements.append(statement)
        start, line = end + 1, line + statement.count("\n") + 1
    return to_bytes("\n".join(statements)), magics


def split_dollars(text: str) -> list[tuple[str, str, str]]:
    """`$name` is a field too, and `$$` a dollar, but for within single quotes."""
    pieces = text.split("$")
    parts = [(pieces[0], "", "")]
    quotes, escaped = text.count("'") - pieces[0].count("'"), False
    for at, piece in enumerate(pieces[1:], 1):
        size = next((n for n, c in enumerate(piece) if not (c.isalnum() or c in "_.")), len(piece))
        if quotes % 2 or escaped or (not size and (piece or at + 1 == len(pieces))):
            parts.append(("$" + piece, "", ""))
            escaped = False
        elif piece:
            parts += [("", piece[:size], "$"), (piece[size:], "", "")]
        else:
            escaped = True
        quotes -= piece.count("'")
    return parts


def template(text: str) -> list[tuple[str, str, str]]:
    """Parts, each some text, then an expression if any, and that one's conversion or "$". If any
    field is no expression, then as in IPython the whole is only text."""
    parts = []
    try:
        for literal, field, form, conversion in formatter_parser(text):
            parts += split_dollars(literal)
            if field is not None:
                expression = (f"{field}:{form}" if form else field).strip()
                parts.append(("", expression or "?", conversion or "s"))
        if all(parses(to_bytes(field), "eval") for _, field, _ in parts if field):
            return parts
    except ValueError:
        pass
    return [(text, "", "")]
