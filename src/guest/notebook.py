"""Fits libraries to a session as they are imported, as a notebook's kernel would."""

from __future__ import annotations

import sys

import display
import figures
import library
import pools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ModuleSpec = sys.modules["_frozen_importlib"].ModuleSpec
STAND_INS = "IPython IPython.display IPython.core IPython.core.display".split()


def attach_ipython(functions: Any) -> None:
    """Without a shell of IPython's own, which a step may yet start, these would only print."""

    def ours_without_shell(plain: Any, ours: Any) -> Any:
        def either(*args: Any, **kwargs: Any) -> Any:
            shells = sys.modules.get("IPython.core.interactiveshell")
            has_shell = shells and shells.InteractiveShell.initialized()
            return (plain if has_shell else ours)(*args, **kwargs)

        return either

    for name, ours in display.FUNCTIONS.items():
        if getattr(vars(functions).get(name), "__module__", "") == functions.__name__:
            figures.replace(functions, name, ours_without_shell(getattr(functions, name), ours))


def attach_pillow(images: Any) -> None:
    figures.replace(images.Image, "show", lambda self, title=None: display.display(self))


ATTACHERS = {
    "IPython.core.display_functions": attach_ipython,
    "IPython.core.display": attach_ipython,  # where they were before IPython 8
    "PIL.Image": attach_pillow,
    "multiprocessing.context": pools.attach_context,
    "multiprocessing.reduction": pools.attach_reduction,
    "multiprocessing.pool": pools.attach_pool,
}


class Watch:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name not in ATTACHERS or (name in STAND_INS and StandIn.in_use):
            return None
        return figures.watched_spec(name, path, Watch, ATTACHERS[name])


class StandIn:
    """The last finder. It answers only the session's own code: a library that asks whether there
    is an IPython would go on to want the rest of it."""

    in_use = False

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if name not in STAND_INS or (name != "IPython" and not StandIn.in_use):
            return None
        frame: Any = sys._getframe(1)
        while frame and frame.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
            frame = frame.f_back
        if not frame or library.holds(frame.f_code.co_filename):
            return None
        import ipython_stand_in

        StandIn.in_use = True
        return ModuleSpec(name, ipython_stand_in.Loader, is_package=True)


def withdraw_stand_in() -> None:
    """After a step, so that libraries don't find it, and a real one can be installed."""
    StandIn.in_use = False
    for name in STAND_INS:
        sys.modules.pop(name, None)


def install() -> None:
    sys.meta_path.insert(0, Watch)
    sys.meta_path.append(StandIn)
    for name in ATTACHERS.keys() & sys.modules.keys():
        figures.attach(ATTACHERS[name], sys.modules[name])
