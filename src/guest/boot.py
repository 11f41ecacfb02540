"""What the interpreter is started with: `python boot.pyc cold|template NATIVE.so [MODULES]`.

The guest's modules import each other from the bundle. They stay out of sys.modules and have
builtins of their own, so the program neither sees them nor upsets them by accident.
"""

from __future__ import annotations

import _imp
import builtins
import marshal
import sys

# Our own references, for the imports that come after the program has run.
from builtins import exec, getattr, isinstance, list, type, vars  # noqa: UP029

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any, Callable

    # A generator of things to call: a function and its arguments, or code and its globals. Each is
    # answered with what it raised, or None. _fumehood.drive() makes the calls, so that none of our
    # frames is on the stack while the program runs. For the native one alone, a step whose
    # function is None readies the process to be imaged.
    Step = tuple[Any, Any]
    Steps = Generator[Step, "BaseException | None", int]

ModuleSpec = sys.modules["_frozen_importlib"].ModuleSpec


def fill(stand_in: Any, name: str, key: str) -> Any:
    """Loads a built-in module on first use: `_ast` alone would cost a cold run a millisecond."""
    module = sys.modules.get(name)
    if module is None:
        module = _imp.create_builtin(ModuleSpec(name, None))
        _imp.exec_builtin(module)
        sys.modules.pop(name, None)
    vars(stand_in).update(vars(module), _kept_alive=module)
    return getattr(module, key)


def make_importer(bundle: dict[str, bytes], loaded: dict[str, Any]) -> Callable[..., Any]:
    real_import = builtins.__import__
    private_builtins = vars(builtins).copy()

    def load(name: str, scope: Any = None, _: Any = None, names: Any = None, level: int = 0) -> Any:
        # A list of names marks an import by C code that we called, which is none of our business.
        if isinstance(names, list):
            return real_import(name, scope, None, names, level)
        if name in loaded:
            return loaded[name]
        if name in bundle:
            module = loaded[name] = type(sys)(name)
            vars(module)["__builtins__"] = private_builtins
            exec(marshal.loads(bundle[name]), vars(module))
        elif name == "os":  # a copy, since programs patch its functions
            loaded[name] = type(sys)(name)
            vars(loaded[name]).update(vars(real_import(name)))
        elif name in sys.builtin_module_names and name not in sys.modules:
            loaded[name] = type(sys)(name)
            vars(loaded[name])["__getattr__"] = lambda key: fill(loaded[name], name, key)
        else:
            return real_import(name, scope, None, names, level)
        return loaded[name]

    private_builtins["__import__"] = load
    return load


def load_native(path: str) -> Any:
    if sys.implementation.name != "cpython" or "t" in sys.abiflags:
        return None
    spec = ModuleSpec("_fumehood", None, origin=path)
    try:
        return _imp.create_dynamic(spec)
    except ImportError:
        return None


def start(bundle: dict[str, bytes]) -> None:
    boot_path, mode, native_path, *preload = sys.argv
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    sys.path_importer_cache.pop(boot_path, None)
    loaded: dict[str, Any] = {}
    load = make_importer(bundle, loaded)
    native = load_native(native_path)
    if mode == "template" and not native:
        sys.exit("this interpreter can't load fumehood's native module")
    loaded["_fumehood"] = native or load("portable")
    modules = [name for name in "".join(preload).split(",") if name]
    steps = load("main").main(sys.excepthook, mode == "template", modules)
    if not native:
        sys.exit(loaded["_fumehood"].drive(steps))
    # The interpreter calls this hook once our own frames are gone.
    sys.excepthook = type(start.__get__(0))(native.drive, steps)
    raise StopIteration
