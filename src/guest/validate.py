"""The validator for Python: a filter that runs inside the sandbox, before the user's code.

It uses the interpreter's own parser, so there is no second grammar to disagree with, and imports
only `_ast`. Building a tree costs more than most runs do, so the words of the source are looked at
first: no tree is built unless one of them could be part of a finding, and only the statements that
hold such a word are walked, by validate_tree.py.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _ast

    from validate_tree import Finding

SOURCE_MAX = 1 << 20
TEXT_MAX = 250
# Before 3.11 the interpreter recurses over a tree with no check, and a long chain overflows its
# stack. Each link of a chain needs one of these.
LINKS = b"+ - * / % @ & | ^ < > . ( [ elif".split()
LINKS_MAX = 20_000

# The names in validate_tree's tables. They are spelled out so that it need not be loaded for them.
ALWAYS_WATCHED = b"""
__subclasses__ __globals__ __builtins__ __loader__ f_globals f_builtins
getattr getattr_static attrgetter methodcaller __getattribute__ __getattr__
vars globals locals __dict__ __import__ import_module FileIO open_code
posix _posixsubprocess _thread _imp _frozen_importlib _frozen_importlib_external _cffi_backend
""".split()

BOM = b"\xef\xbb\xbf"
# Turns all but words and line feeds into spaces.
KEPT = b"\n_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
DROPPED = bytes(range(128)).translate(None, KEPT)
BLANKS = bytes.maketrans(DROPPED, b" " * len(DROPPED))
# Letters that Python's normalisation of names never turns into ASCII.
STABLE_LETTERS = (
    ("\xc0", "\u0131"),
    ("\u0370", "\u052f"),
    ("\u3040", "\u9fff"),
    ("\uac00", "\ud7a3"),
)

last_watched: "tuple[frozenset[str], frozenset[str], set[bytes]]"
last_watched = frozenset(), frozenset(), set()


def watched_words(deny_imports: "frozenset[str]", deny_calls: "frozenset[str]") -> "set[bytes]":
    """Every finding has one of these on one of its lines. A spare has them ready for its run."""
    global last_watched
    if last_watched[:2] != (deny_imports, deny_calls):
        listed = " ".join((*deny_imports, *deny_calls, "_" + " _".join(deny_imports)))
        words = {*listed.encode().split(), *ALWAYS_WATCHED} - {b"_"}
        last_watched = deny_imports, deny_calls, words if deny_imports or deny_calls else set()
    return last_watched[2]


def is_suspect(words: bytes, watched: "set[bytes]") -> bool:
    """Could one of these words, as a name, be part of a finding?"""
    split = words.split()
    if not watched.isdisjoint(split):
        return True
    if words.isascii():
        return False
    return any(may_fold(word) for word in split if not word.isascii())


def may_fold(word: bytes) -> bool:
    """Might Python read this word as an ASCII name, as it does with full-width letters?"""
    text = word.decode("utf-8", "replace")
    stable = any(low <= letter <= high for letter in text for low, high in STABLE_LETTERS)
    return text.isidentifier() and not stable


def without_comment(line: bytes) -> bytes:
    """With no quote or brace after it, what follows a `#` is a comment or inside a string."""
    code, mark, rest = line.rpartition(b"#")
    return code if mark and len(rest.translate(None, b"'\"{")) == len(rest) else line


def suspect_lines(source: bytes, watched: "set[bytes]") -> "bytes | None":
    """A byte for each line, 1 where a finding could be. None if the words can't be trusted."""
    head = source.split(b"\n", 2)[:2]
    if b"coding" in b"".join(head).partition(b"#")[2] or source.count(b"\r") != source.count(
        b"\r\n"
    ):
        return None
    if source.startswith(BOM):
        source = source[len(BOM) :]
    words = source.translate(BLANKS)
    if not is_suspect(words, watched):
        return b""
    return bytes(
        is_suspect(blanked, watched)
        and is_suspect(without_comment(line).translate(BLANKS), watched)
        for line, blanked in zip(source.split(b"\n"), words.split(b"\n"))
    )


def with_refusal(findings: "list[Finding]", error: BaseException) -> "list[Finding]":
    """Adds the finding for an error from compile(), unless the source was refused already."""
    if any(text.startswith(("syntax error: ", "source too ")) for _, _, text in findings):
        return findings
    if isinstance(error, SyntaxError):
        where = (max(error.lineno or 1, 1), max(error.offset or 1, 1))
        refusal = (*where, f"syntax error: {error.msg}"[:TEXT_MAX])
    elif isinstance(error, (RecursionError, MemoryError)):
        refusal = (1, 1, "source too deeply nested or too large to validate")
    else:
        refusal = (1, 1, f"syntax error: {error}"[:TEXT_MAX])
    return sorted([*findings, refusal], key=lambda finding: finding[:2])


def check(
    source: bytes,
    path: str,
    deny_imports: "frozenset[str]",
    deny_calls: "frozenset[str]",
    allow: "frozenset[str]",
) -> "tuple[_ast.AST | None, list[Finding]]":
    """The tree to run, and the findings as (line, column, text) in source order.

    With no tree the caller compiles these same bytes, and gives any error to with_refusal().
    """
    if len(source) > SOURCE_MAX:
        return None, [(1, 1, "source too large to validate (over 1MiB)")]
    unchecked_recursion = sys.version_info < (3, 11) and len(source) > LINKS_MAX
    if unchecked_recursion and sum(map(source.count, LINKS)) > LINKS_MAX:
        return None, [(1, 1, "source too complex to validate before Python 3.11")]
    watched = watched_words(deny_imports, deny_calls)
    marks = suspect_lines(source, watched)
    if marks is not None and 1 not in marks:
        return None, []
    try:
        import validate_tree

        rules = validate_tree.Rules(deny_imports, deny_calls, watched)
        return validate_tree.review(source, path, rules, allow, marks)
    except Exception as error:  # whatever stops the review must count against the source
        return None, with_refusal([], error)


def rehearse() -> None:
    """Runs the paths that check() takes, so that a template's forks find them warm."""
    source = b"import os\nfor n in x:\n    print(os.system(n['a']).b)  # c\n"
    for text in (b"print(1)\n", source) * 10:
        check(text, "", frozenset({"os"}), frozenset({"system"}), frozenset())
