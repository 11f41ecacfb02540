"""A large file and a folder of small ones, into and out of a session, against a plain copy."""

import os
import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import fumehood
from bench.report import Row
from bench.timing import timed_ms

MIB = 2**20
SMALL_FILES = 2000


def make_file(path: Path, mebibytes: int) -> Path:
    block = os.urandom(MIB)
    with path.open("wb") as file:
        file.writelines(block for _ in range(mebibytes))
    return path


def make_folder(path: Path) -> Path:
    for number in range(SMALL_FILES):
        (folder := path / str(number // 50)).mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(bytes(4000))
    return path


def rows_for(session: fumehood.Session, source: Path, name: str, rounds: int) -> list[Row]:
    """Every copy is a new one, on the same file system."""
    out = source.with_name("out")
    copy: Callable[[Path, Path], object] = shutil.copytree if source.is_dir() else shutil.copy
    discard: Callable[[Path], object] = shutil.rmtree if source.is_dir() else os.unlink
    times: dict[str, list[float]] = {"direct": [], "upload": [], "download": []}
    for _ in range(rounds):
        times["direct"].append(timed_ms(lambda: copy(source, out)))
        discard(out)
        times["upload"].append(timed_ms(lambda: session.upload(source, "copy")))
        times["download"].append(timed_ms(lambda: session.download("copy", out)))
        discard(out)
        session.remove("copy")
    direct = statistics.median(times.pop("direct"))
    return [
        Row(
            f"{way} of {name}",
            direct / statistics.median(taken),
            "of the direct speed",
            at_least=None if source.is_dir() else 0.5,
            detail=f"{statistics.median(taken):.0f} ms against {direct:.0f} for a plain copy",
        )
        for way, taken in times.items()
    ]


def run(quick: bool) -> list[Row]:
    rows = []
    mebibytes, rounds = (128, 3) if quick else (1024, 7)
    with tempfile.TemporaryDirectory(prefix="fumehood-bench-") as top:
        (work := Path(top, "work")).mkdir()
        sources = {
            f"a file of {mebibytes} MiB": make_file(Path(top, "file"), mebibytes),
            f"{SMALL_FILES} small files": make_folder(Path(top, "folder")),
        }
        for level in "namespaces", "landlock":
            executor = fumehood.Executor("coding", {"isolation": level}, work_dir=work)
            with executor.session() as session:
                for name, source in sources.items():
                    rows += rows_for(session, source, f"{name}, {level}", rounds)
    return rows
