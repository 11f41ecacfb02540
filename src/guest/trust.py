"""Each engine has its own authority for the hosts that have a secret. A restored interpreter's TLS
contexts have loaded that of the engine before, so they are given this one's too."""

from __future__ import annotations

import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def authority(own_folder: bytes) -> str:
    """As PEM. It is empty where there is none, or nothing that could have loaded it."""
    if "_ssl" not in sys.modules:
        return ""
    try:
        with open(os.path.join(own_folder, b"authority.pem")) as file:
            return file.read()
    except FileNotFoundError:
        return ""


def contexts(kind: type) -> list[Any]:
    """The collector does not list what a template made, as aiohttp does while it is imported."""
    objects = gc.get_objects()
    for module in list(sys.modules.values()):
        if issubclass(type(module), type(sys)):
            objects += object.__getattribute__(module, "__dict__").values()
    return list({id(each): each for each in objects if issubclass(type(each), kind)}.values())


def renew(known: str, own_folder: bytes) -> None:
    current = authority(own_folder)
    if current and current != known:
        kind = sys.modules["_ssl"]._SSLContext
        for context in contexts(kind):
            kind.load_verify_locations(context, cadata=current)
