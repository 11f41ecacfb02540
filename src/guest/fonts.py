"""Has matplotlib list the fonts, for the engine to keep. See src/run/font_cache.h."""

from __future__ import annotations

import os
import sys

from channel import Channel, pack

LIST_MAX = 8 << 20


def make_list(home: bytes) -> list[tuple[bytes, bytes]]:
    os.chdir("/")  # the workspace may hold a matplotlibrc
    os.environb[b"HOME"] = home  # a warm runner still has its template's
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        __import__("matplotlib.font_manager", None, None, [])
    except ModuleNotFoundError:
        return []  # worth remembering too
    folder = os.fsencode(sys.modules["matplotlib"].get_cachedir())
    name = max(name for name in os.listdir(folder) if name.endswith(b".json"))
    with open(folder + b"/" + name, "rb") as file:
        return [(b"name", name), (b"list", file.read(LIST_MAX))]


def send(engine: Channel, home: bytes) -> None:
    """In a fork, so that the program finds nothing imported. It will find the list in its home."""
    try:
        child = os.fork()
    except OSError:
        return
    if child:
        os.waitpid(child, 0)
        return
    try:
        engine.send(pack(b"fonts", make_list(home)))
    finally:
        os._exit(0)
