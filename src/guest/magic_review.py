"""Validates a cell with magics: its Python here, and its shell texts by way of the engine."""

from __future__ import annotations

import magic_kinds as kinds
import magic_syntax as syntax
import script

TYPE_CHECKING = False
if TYPE_CHECKING:
    from channel import Frame
    from magic_syntax import Magic
    from validate_tree import Finding

PIECES_MAX = 2000
FINDINGS_MAX = 100
SHELL_BYTES_MAX = 4 << 20


class Review:
    """Each piece of Python is compiled by itself when it runs, and so is validated by itself."""

    def __init__(self, settings: Frame, flags: int) -> None:
        self.settings, self.flags = settings, flags
        self.findings: list[Finding] = []
        # For src/run/review.h: "LINE:TEXT" of each script, and "LINE:NAME..." of each program.
        self.pairs: list[tuple[bytes, bytes]] = []
        self.pieces = self.shell_bytes = 0

    def count(self) -> None:
        self.pieces += 1
        if self.pieces > PIECES_MAX or self.shell_bytes > SHELL_BYTES_MAX:
            raise OverflowError

    def python(self, source: bytes, line: int, note: str = "") -> None:
        self.count()
        _, findings = script.review({**self.settings, b"code": [source]}, self.flags)
        self.findings += [(line + at - 1, column, text + note) for at, column, text in findings]

    def cell(self, source: bytes, line: int) -> None:
        magics: list[Magic] = []
        if not syntax.parses(source):
            source, magics = syntax.translate(source, line)
        self.python(source, line)
        for magic in magics:
            self.magic(magic)

    def tell(self, key: bytes, line: int, text: str) -> None:
        self.shell_bytes += len(text)
        self.count()
        self.pairs.append((key, syntax.to_bytes(f"{line}:{text}")))

    def fields(self, written: str, line: int) -> str:
        """Returns the text, with a shell's variable for each field."""
        text = []
        for literal, field, conversion in syntax.template(written):
            text.append(literal)
            if field:
                self.python(syntax.to_bytes(field), line)
                name = field if field.isidentifier() and field.isascii() else "value"
                text.append(f"${name}" if conversion == "$" else f"${{{name}}}")
        return "".join(text)

    def script(self, magic: Magic) -> None:
        command = kinds.script_words(magic)[0]
        program = command[0].rpartition("/")[2] if command else ""
        arguments = self.fields(" ".join(command[1:]), magic.line)
        self.tell(b"program", magic.line, "".join(command[:1]))
        # With other arguments than these, the body may not be what the program runs.
        options = command[1:]
        if program in kinds.SHELLS and "--" in options and "-s" in options[: options.index("--")]:
            options = options[: options.index("--")]
        reads_body = all(word[0] == "-" and not word.strip("-esuvx") for word in options)
        if program in kinds.SHELLS:
            self.tell(b"shell", magic.line + 1, magic.body)
        elif program in kinds.PYTHONS:
            self.python(syntax.to_bytes(magic.body), magic.line + 1)
        if program not in kinds.SHELLS + kinds.PYTHONS or not reads_body:
            self.tell(b"shell", magic.line, " ".join([*command[:1], arguments]))

    def magic(self, magic: Magic) -> None:
        self.count()
        if magic.name in kinds.EQUIVALENTS:
            self.python(kinds.EQUIVALENTS[magic.name].encode(), magic.line, f" (in {magic.name})")
        if parsed := kinds.python_line(magic):
            self.cell(syntax.to_bytes(parsed[1].rest), magic.line)
        elif magic.name in kinds.SCRIPTS:
            self.script(magic)
        elif magic.name in kinds.SHELL_LINES:
            self.tell(b"program", magic.line, " ".join(kinds.SHELLS))
            text = self.fields(magic.rest, magic.line)
            self.tell(b"shell", magic.line, kinds.SHELL_LINES[magic.name] + text)
        else:
            self.fields(magic.rest, magic.line)
        if magic.name == "%pip":
            self.tell(b"program", magic.line, "pip")
        if magic.name in kinds.PYTHON_BODIES:
            self.cell(syntax.to_bytes(magic.body), magic.line + 1)


def review(request: Frame, flags: int) -> list[tuple[bytes, bytes]]:
    """The pairs of the supervisor's answer."""
    cell = Review(request, flags)
    try:
        cell.cell(request[b"code"][0], 1)
    except (OverflowError, RecursionError, MemoryError, ValueError):
        cell.findings.insert(0, (1, 1, "source too complex to validate"))
    findings = sorted(cell.findings, key=lambda finding: finding[:2])
    return script.finding_pairs(findings[: FINDINGS_MAX + 1]) + cell.pairs
