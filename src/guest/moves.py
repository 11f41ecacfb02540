"""Folders whose paths differ between the sandbox that made an image and the one that restores it.

Without a private root each sandbox has folders of its own, and variables keep their old paths.
src/guest/shim/moved.c sends those on, by the rules in one variable.
"""

from __future__ import annotations

import os

from channel import first

TYPE_CHECKING = False
if TYPE_CHECKING:
    from channel import Frame

    Rules = list[tuple[bytes, bytes]]

# As the engine names them. A folder comes before any that may hold it.
ROLES = (b"packages", b"workspace", b"home", b"temp", b"shared_memory", b"own")
VARIABLE = b"FUMEHOOD_MOVED"
RULES_MAX = 64


def follow(rules: Rules, path: bytes) -> bytes:
    for old, new in rules:
        if path == old or path.startswith(old + b"/"):
            return new + path[len(old) :]
    return path


def since_image(notes: Frame, request: Frame) -> Rules:
    pairs = ((first(notes, role), first(request, role)) for role in ROLES)
    return [(old, new) for old, new in pairs if old and old != new]


def since_ever(notes: Frame, request: Frame) -> bytes:
    """The variable's value: each old folder and its new one, on lines of their own.

    An engine numbers its sandboxes within one folder, so a rule that ends in `/*` serves a chain of
    any length. Of too many rules, the oldest and the newest stay.
    """
    rules = since_image(notes, request)
    old_box, new_box = (os.path.dirname(first(frame, b"temp")) for frame in (notes, request))
    whole = [(old_box, new_box)] if os.path.basename(old_box).isdigit() else []
    lines = first(notes, b"moved").split(b"\n")
    earlier = [(old, follow(rules + whole, new)) for old, new in zip(lines[::2], lines[1::2])]
    latest = [(old, new) for old, new in rules if follow(whole, old) != new]
    latest += [(os.path.dirname(old) + b"/*", new) for old, new in whole]
    kept = [
        (old, new)
        for old, new in dict.fromkeys(latest + earlier)
        if old != new and b"\n" not in old + new
    ]
    if len(kept) > RULES_MAX:
        kept[RULES_MAX // 2 : -RULES_MAX // 2] = []
    return b"\n".join(line for rule in kept for line in rule)
