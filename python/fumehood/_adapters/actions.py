"""A smolagents action, amended so that CPython treats it as smolagents' own interpreter does."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

from .bridge import GUARD

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEF = re.compile(rb"(?:async\s+)?def\s+")


def amend(code: str, tools: Collection[str]) -> str:
    """An assignment to a tool's name raises when it is reached, a `def` leaves the tool in place,
    and a final assignment gives its value. Lines keep their numbers."""
    try:
        tree = ast.parse(code)
        edits = sorted(_bindings(tree, set(tools)), key=_position, reverse=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the sandbox will say so
        return code
    lines = code.encode().splitlines(keepends=True)
    for node in edits:
        lines[node.lineno - 1] = _divert(node, lines[node.lineno - 1])
    return b"".join(lines).decode() + _last_value(tree)


def _position(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _bindings(node: ast.AST, names: set[str]) -> Iterator[ast.expr | ast.stmt]:
    """What would replace or remove one of these global names."""
    if isinstance(node, ast.Name) and node.id in names and not isinstance(node.ctx, ast.Load):
        yield node
    if isinstance(node, _FUNCTIONS) and node.name in names:
        yield node
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        declared = (each.names for each in node.body if isinstance(each, ast.Global))
        names = names & set().union(*declared)
    if not isinstance(node, (ast.comprehension, ast.NamedExpr)):
        for child in ast.iter_child_nodes(node):
            yield from _bindings(child, names)


def _divert(node: ast.expr | ast.stmt, line: bytes) -> bytes:
    at, prefix = node.col_offset, f"{GUARD}.".encode()
    if keyword := _DEF.match(line, at):
        at, prefix = keyword.end(), b"_unused_"
    return line[:at] + prefix + line[at:]


def _last_value(tree: ast.Module) -> str:
    match tree.body[-1:]:
        case [
            ast.Assign(targets=[ast.Name(id=name), *_])
            | ast.AugAssign(target=ast.Name(id=name))
            | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr())
        ]:
            return f"\n{name}"
    return ""
