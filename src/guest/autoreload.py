"""`%autoreload`: before each step, the session's own modules whose files have changed are run
again, and what was imported from them or made of their classes follows."""

from __future__ import annotations

import os
import sys

import ending
import library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FUNCTION = type(lambda: None)
FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__", "__doc__")

stamps: dict[str, tuple[int, int]] = {}
# By module and name, every earlier function and class, since any of them may still be in use.
earlier: dict[tuple[str, str], list[Any]] = {}


def changed_modules() -> list[Any]:
    """Since the last call. One that is new since then has not changed."""
    changed = []
    for name, module in list(sys.modules.items()):
        path = vars(module).get("__file__") if type(module) is type(sys) else None
        if isinstance(path, str) and path.endswith(".py") and not library.holds(path):
            try:
                status = os.stat(path)
            except OSError:
                continue
            stamp = status.st_mtime_ns, status.st_size
            if stamps.setdefault(name, stamp) != stamp and name != "__main__":
                stamps[name] = stamp
                changed.append(module)
    return changed


def update_class(old: type, new: type) -> None:
    for key in vars(old).keys() - vars(new).keys():
        delattr(old, key)
    for key, value in vars(new).items():
        if not update(vars(old).get(key), value) and not hasattr(value, "__objclass__"):
            setattr(old, key, value)


def update(old: Any, new: Any) -> bool:
    """In place. False if it can't be."""
    try:
        if isinstance(old, FUNCTION) and isinstance(new, FUNCTION):
            for part in FUNCTION_PARTS:
                setattr(old, part, getattr(new, part))
            update(getattr(old, "__wrapped__", None), getattr(new, "__wrapped__", None))
        elif isinstance(old, type) and isinstance(new, type) and old is not new:
            update_class(old, new)
        else:
            return False
    except (AttributeError, TypeError, ValueError):
        return False
    return True


def reload(module: Any) -> None:
    """From its source: cached bytecode can't tell two versions of one second apart."""
    names = vars(module)
    with open(module.__file__, "rb") as file:
        code = compile(file.read(), module.__file__, "exec", 0, True)
    own = [key for key, value in names.items() if isinstance(value, (FUNCTION, type))]
    own = [key for key in own if names[key].__module__ == module.__name__]
    for key in own:
        earlier.setdefault((module.__name__, key), []).append(names[key])
    exec(code, names)
    for key in own:
        for old in earlier[module.__name__, key]:
            update(old, names.get(key))


def reload_changed() -> None:
    for module in changed_modules():
        try:
            reload(module)
        except Exception as error:
            ending.complain(f"[autoreload of {module.__name__} failed: {error!r}]")
