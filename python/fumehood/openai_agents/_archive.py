"""A workspace as the SDK's snapshots keep it: a tar. None is ever unpacked on the host."""

from __future__ import annotations

import io
import tarfile
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import IO, cast
from urllib.parse import quote

from agents.sandbox.util.tar_utils import (
    rebase_symlink_target,
    should_skip_tar_member,
    validate_tarfile,
)

from .._session import Session


def _copy(source: tarfile.TarFile, target: IO[bytes], skipped: Collection[Path], root: str) -> None:
    with tarfile.open(fileobj=target, mode="w", format=tarfile.GNU_FORMAT) as copy:
        for member in source:
            if should_skip_tar_member(member.name, skip_rel_paths=skipped, root_name=None):
                continue
            if member.issym():  # the next workspace may have another path
                member.linkname = rebase_symlink_target(
                    member.linkname, link_name=member.name, root=root
                )
            copy.addfile(member, source.extractfile(member) if member.isreg() else None)
    target.seek(0)


def save(session: Session, skipped: Collection[Path]) -> io.IOBase:
    kept = tempfile.TemporaryFile()
    with tempfile.TemporaryFile() as whole:
        session.download_tar(".", whole)
        whole.seek(0)
        with tarfile.open(fileobj=whole, mode="r:") as source:
            _copy(source, kept, skipped, session.workspace)
    return cast(io.IOBase, kept)


def _validate(source: tarfile.TarFile) -> None:
    """The SDK refuses names that are paths on Windows, such as "c:d". A sandbox can make those,
    and its snapshot must open, so the SDK sees them quoted."""
    members = [(member, member.name) for member in source.getmembers()]
    for member, name in members:
        member.name = quote(name, errors="surrogateescape")
    validate_tarfile(source)
    for member, name in members:
        member.name = name


def restore(session: Session, data: io.IOBase) -> None:
    """Another provider's may be compressed. A link that leads out of the workspace, as in every
    virtual environment, reaches only what the policy grants."""
    with (
        tarfile.open(fileobj=cast(IO[bytes], data), mode="r:*") as source,
        tempfile.TemporaryFile() as plain,
    ):
        _validate(source)
        _copy(source, plain, (), session.workspace)
        session.upload_tar(plain, ".")
