"""Drops the modules that a program made or imported, so that their finalizers run."""

from __future__ import annotations

import gc
import sys
from _weakref import ref

from ending import flush_quietly, forget_last_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from boot import Step, Steps

ModuleType = type(sys)
# The commonest types, and generators, among which are our own steps.
PLAIN_TYPES = frozenset(map(id, (tuple, list, dict, ref, type(_ for _ in ()))))


def own_module_names() -> list[str]:
    names = []
    for name in reversed(sys.modules):
        names.append(name)
        if name == "__main__":
            break
    return names[::-1]


def is_the_programs(module: Any) -> bool:
    """Installed modules stay whole, so that the finalizers that come later can use them."""
    path = vars(module).get("__file__", "" if vars(module).get("__name__") == "__main__" else None)
    return isinstance(path, str) and not path.startswith((sys.prefix, sys.base_prefix))


def clear_module(module: Any) -> Step:
    """Private names go first, as they do in the interpreter."""
    names = vars(module)
    keys = [key for key in names if isinstance(key, str) and key != "__builtins__"]
    keys.sort(key=lambda key: key[:1] != "_" or key[:2] == "__")
    return names.update, (dict.fromkeys(keys),)


def has_finalizer(kind: type) -> bool:
    """Not by hasattr(), which would run a metaclass's code. A class that is its own type, as h11's
    are, outlives the collection that empties it, and then has no bases."""
    bases = vars(type)["__mro__"].__get__(kind) or ()
    return id(kind) not in PLAIN_TYPES and any("__del__" in vars(base) for base in bases)


def unfinalized() -> list[Any]:
    """What has a finalizer and outlived its module, say as an attribute of a preloaded one."""
    objects = gc.get_objects()
    kinds = dict(zip(map(id, map(type, objects)), map(type, objects)))
    wanted = {key for key in kinds if has_finalizer(kinds[key])}
    return [item for item in objects if id(type(item)) in wanted] if wanted else []


def drop_modules() -> Steps:
    # A collection leaves wrappers ahead of what they wrap, so a file in a cycle loses no data.
    yield gc.collect, ()
    yield forget_last_error, ()
    for name in ("stdin", "stdout", "stderr"):
        yield setattr, (sys, name, getattr(sys, f"__{name}__", None))
    names = own_module_names()
    modules = [ref(m) for m in map(sys.modules.get, names) if issubclass(type(m), ModuleType)]
    for name in names:
        yield sys.modules.__delitem__, (name,)
    yield gc.collect, ()
    survivors = [m for m in (module() for module in modules) if m and is_the_programs(m)]
    if survivors:
        while survivors:
            yield clear_module(survivors.pop())
        yield gc.collect, ()
    for item in unfinalized():
        yield type(item).__del__, (item,)
    return (yield from flush_quietly(("stdout", "stderr")))
