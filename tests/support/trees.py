"""Folders of files, made from a table and read back as one."""

import os
import stat

# Prints each name with its type, mode, target and checksum.
SURVEY = "find . -mindepth 1 -printf '%p %y %m %l\\n' -type f -exec cksum {} \\; | LC_ALL=C sort"


def plant(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    return top


def stamps(top):
    """All that a write, a chmod or a rename would alter."""
    found = {}
    for path in [top, *top.rglob("*")]:
        info = os.lstat(path)
        content = path.read_bytes() if stat.S_ISREG(info.st_mode) else None
        found[path] = (info.st_mode, info.st_ino, info.st_mtime_ns, info.st_ctime_ns, content)
    return found
