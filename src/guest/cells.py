"""Compiles a cell, or the Python inside one of its magics, and runs what awaits."""

from __future__ import annotations

import _ast

import library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from magic_syntax import Magic

TOP_LEVEL_AWAIT = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
IS_COROUTINE = 0x80
# Where a cell's last expression leaves its value. No program can spell it.
VALUE = "<value>"

# Those of every cell so far, by number, with their files: a function may call one much later.
magics: list[tuple[Magic, str]] = []
loop: Any = None
loop_fds: set[int] = set()


def parse(source: bytes, path: str, line: int = 1, column: int = 0) -> tuple[Any, bytes]:
    """The tree, and the Python that it is of. `source` starts at that place in its file."""
    above, flags = b"\n" * (line - 1), _ast.PyCF_ONLY_AST | TOP_LEVEL_AWAIT
    try:
        tree = compile(above + source, path, "exec", flags, True)
    except SyntaxError:
        tree = None
    if tree is None:
        import magic_syntax

        written = magic_syntax.to_text(above + source).split("\n")
        source, found = magic_syntax.translate(source, line, len(magics))
        try:
            tree = compile(above + source, path, "exec", flags, True)
        except SyntaxError as error:
            if magic_syntax.CALL in (error.text or "") and error.lineno:
                error.text = "".join(written[error.lineno - 1 : error.lineno])
            raise
        for magic in found:
            magic.column += column
            magics.append((magic, path))
    if column:
        shift(tree, column)
    return tree, above + source


def shift(tree: Any, columns: int) -> None:
    import validate_tree

    for node in map(vars, validate_tree.walk(tree)):
        for key in ("col_offset", "end_col_offset"):
            if node.get(key) is not None:
                node[key] += columns


def compile_cell(source: bytes, path: str, line: int = 1, column: int = 0) -> CodeType:
    tree, python = parse(source, path, line, column)
    last = tree.body[-1] if tree.body else None
    if isinstance(last, _ast.Expr) and not python.rstrip().endswith(b";"):
        place: Any = {key: getattr(last, key) for key in last._attributes}
        target = _ast.Name(VALUE, _ast.Store(), **place)
        tree.body[-1] = _ast.Assign([target], last.value, **place)
    try:
        code: CodeType = compile(tree, path, "exec", TOP_LEVEL_AWAIT, True)
    except RecursionError:  # a tree may not be as deep as its source
        code = compile(python, path, "exec", TOP_LEVEL_AWAIT, True)
    return code


def run_coroutine(code: CodeType, names: dict[str, Any]) -> None:
    global loop, loop_fds
    with library.OwnPath():
        import asyncio
        import contextvars
        import selectors

    if not loop or loop.is_closed():
        # Unlike epoll, poll keeps nothing in the kernel for a checkpoint to share.
        loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        loop_fds = set(loop._selector.get_map()) | {loop._csock.fileno()}
    if loop.is_running():
        raise RuntimeError("a magic can't await in a step that awaits outside it too")
    asyncio.set_event_loop(loop)
    at_end: dict[Any, Any] = {}

    async def step() -> None:
        try:
            await eval(code, names)
        finally:
            at_end.update(contextvars.copy_context())

    task = loop.create_task(step())
    try:
        loop.run_until_complete(task)
    finally:
        if not task.done():
            task.cancel()
            loop.run_until_complete(asyncio.wait([task]))
        # A task sets context variables in a copy, which later steps would not see.
        for variable, value in at_end.items():
            variable.set(value)
