"""Where a path of a session leads. The session's file calls follow no link, and frameworks expect
theirs to, so links are followed here, by name. One that changes meanwhile makes the call fail."""

from __future__ import annotations

import errno
import os
import posixpath
from contextlib import suppress
from typing import NamedTuple

from .._errors import ForbiddenError, InvalidRequestError, NotFoundError
from .._result import Stat
from .._session import Session

_LINKS_MAX = 40  # as in Linux


class Place(NamedTuple):
    path: str  # absolute, and with no link in it
    found: Stat | None = None
    obstacle: int = errno.ENOENT  # why nothing was found

    def existing(self) -> Stat:
        if self.found is None:
            raise os_error(self.obstacle, self.path)
        return self.found

    def existing_or_free(self) -> Stat | None:
        return None if self.found is None and self.obstacle == errno.ENOENT else self.existing()


def os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def name_in(session: Session, path: str) -> str:
    """For the session's calls. It stays right if a pause has given the workspace another path."""
    return posixpath.relpath(path, session.workspace)


def _look(session: Session, path: str) -> Place:
    """Raises InvalidRequestError unless all above it is a folder or is missing."""
    try:
        return Place(path, session.stat(name_in(session, path)))
    except NotFoundError:
        session.stat(".")  # raises if it is the session that is gone
        return Place(path)
    except ForbiddenError:
        return Place(path, None, errno.EACCES)


def locate(session: Session, path: str) -> Place | None:
    """None if the way leaves the workspace, where only the sandbox's own programs can follow."""
    if "\0" in path:
        raise os_error(errno.EINVAL, path)
    path = posixpath.join(session.workspace, path)
    if is_within(path, session.workspace) and path == posixpath.normpath(path):
        with suppress(InvalidRequestError):
            place = _look(session, path)
            if place.found is None or place.found.target is None:
                return place
    return _walk(session, path)


def locate_name(session: Session, path: str) -> Place | None:
    """As `locate`, but of a link at the end it finds the link."""
    above, name = posixpath.split(path)
    folder = locate(session, above) if name not in ("", ".", "..") else None
    return folder and _step(session, folder, name)


def _step(session: Session, folder: Place, name: str) -> Place:
    path = posixpath.normpath(posixpath.join(folder.path, name))
    if folder.found is None and name != "..":
        return Place(path, None, folder.obstacle)
    if folder.found and folder.found.type != "directory" and name != "..":
        return Place(path, None, errno.ENOTDIR)
    try:
        return _look(session, path)
    except InvalidRequestError:
        return Place(path, None, errno.ENAMETOOLONG)


def _walk(session: Session, path: str) -> Place | None:
    top = _look(session, session.workspace)
    place, names, links = top._replace(path="/"), path.split("/")[::-1], 0
    while names:
        name = names.pop() or "."
        following = posixpath.normpath(posixpath.join(place.path, name))
        if is_within(top.path, following):  # the workspace's own path has no link in it
            place = top._replace(path=following)
            continue
        if not is_within(following, top.path):
            return None
        found = _step(session, place, name)
        target = found.found and found.found.target
        if not target:
            place = found
        elif (links := links + 1) > _LINKS_MAX:
            place = Place(following, None, errno.ELOOP)
        else:
            names += target.split("/")[::-1]
            place = top._replace(path="/") if target.startswith("/") else place
    return place if is_within(place.path, top.path) else None
