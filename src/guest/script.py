"""Takes a program from its bytes to code, and sets the scene that `python file.py` would."""

from __future__ import annotations

import builtins
import os
import sys

import _fumehood
from channel import first, pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

    from channel import Frame
    from validate_tree import Finding

external = sys.modules["_frozen_importlib_external"]
BOOT_MAIN = sys.modules["__main__"]
NO_FINDINGS = pack(b"verdict")

known_lists: tuple[object, list[frozenset[str]]] = (None, [])
# Did a template import packages for this process?
preloaded = False


def compile_program(source: bytes, path: bytes, tree: Any, flags: int) -> Any:
    if tree is not None:
        try:
            return compile(tree, os.fsdecode(path), "exec", flags, dont_inherit=True)
        except RecursionError:  # a tree may not be as deep as its source
            pass
    if flags:
        return compile(source, os.fsdecode(path), "exec", flags, dont_inherit=True)
    return _fumehood.compile_source(source, path)


def rule_lists(request: Frame) -> list[frozenset[str]]:
    """Remembered, so that a spare can have them ready, with all that follows from them."""
    global known_lists
    texts = request.get(b"deny_imports"), request.get(b"deny_calls"), request.get(b"allow")
    if texts != known_lists[0]:
        known_lists = texts, [frozenset(b"".join(text or ()).decode().split()) for text in texts]
    return known_lists[1]


def review(request: Frame, flags: int = 0) -> tuple[CodeType | BaseException, list[Finding]]:
    """The code, or the reason why there is none, and what the validator found."""
    source, path = first(request, b"code"), first(request, b"path")
    mode = first(request, b"validator")
    tree = None
    findings: list[Finding] = []
    if mode != b"off":
        import validate

        tree, findings = validate.check(source, os.fsdecode(path), *rule_lists(request))
        if findings and mode != b"warn" and tree is None:
            # Source that was too much for the validator may be too much for the compiler.
            return SyntaxError(findings[0][2]), findings
    try:
        return compile_program(source, path, tree, flags), findings
    except Exception as error:
        return refuse(request, error, findings)


def refuse(
    request: Frame, error: BaseException, findings: list[Finding]
) -> tuple[BaseException, list[Finding]]:
    if first(request, b"validator") != b"off":
        import validate

        findings = validate.with_refusal(findings, error)
    return error.with_traceback(None), findings


def finding_pairs(findings: list[Finding]) -> list[tuple[bytes, bytes]]:
    texts = [f"{line}:{column}:{text}" for line, column, text in findings]
    return [(b"finding", text.encode("utf-8", "replace")) for text in texts]


def verdict(findings: list[Finding]) -> bytes:
    return pack(b"verdict", finding_pairs(findings)) if findings else NO_FINDINGS


def new_main(path: str) -> ModuleType:
    main = type(sys)("__main__")
    names = vars(main)
    names["__loader__"] = external.SourceFileLoader("__main__", path)
    if "__annotations__" in vars(BOOT_MAIN):
        names["__annotations__"] = {}
    names.update(__builtins__=builtins, __file__=path, __cached__=None)
    return main


def set_environment(assignments: list[bytes]) -> None:
    for assignment in assignments:
        name, _, value = assignment.partition(b"=")
        os.environb[name] = value
        if name == b"TZ":
            sys.modules["time"].tzset()


def add_site_folders(folders: list[str]) -> None:
    """They go where a user's own site folder would: ahead of the interpreter's packages."""
    ends = ("site-packages", "dist-packages")
    at = next((n for n, entry in enumerate(sys.path) if entry.endswith(ends)), len(sys.path))
    for folder in reversed(folders):
        if folder not in sys.path:
            sys.path.insert(at, folder)
            sys.modules["site"].addsitedir(folder)
            # It may not exist yet. A finder notices when pip makes it; a cached None would not.
            loaders = external._get_supported_file_loaders()
            sys.path_importer_cache[folder] = external.FileFinder(folder, *loaders)


def enter(request: Frame) -> list[str]:
    """Installs a new `__main__`, and returns the folders that were added to the module path."""
    path = os.fsdecode(first(request, b"path"))
    sys.argv = [path, *map(os.fsdecode, request.get(b"arg", ()))]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv = [sys.orig_argv[0], *sys.argv]
    if b"env" in request:
        set_environment(request[b"env"])
    # It goes last, so that whatever follows it in sys.modules is the program's own.
    del sys.modules["__main__"]
    sys.modules["__main__"] = new_main(path)
    folders = list(map(os.fsdecode, request.get(b"site", ())))
    if folders:
        add_site_folders(folders)
    if not getattr(sys.flags, "safe_path", False):
        folders.append(os.fsdecode(first(request, b"path0")))
        sys.path.insert(0, folders[-1])
    return folders


def adapt_preloads(folders: list[str]) -> bool:
    """Makes up for any imports that were done before the run's folders were known."""
    if preloaded:
        import preload

        preload.adapt(folders)
    return preloaded
