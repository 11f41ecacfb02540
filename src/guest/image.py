"""The Python side of an interpreter's image: what it notes of its sandbox, how the next sandbox
takes it in, and how it settles there. docs/snapshot-format.md has the frames.

load() may be of a later release than the other two, which are stored in the image.
"""

from __future__ import annotations

import os
import sys
from time import monotonic_ns

import _fumehood
import library
import moves
import trust
from channel import first, pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from channel import Frame
    from link import Link

PROTOCOL = b"1"
SITES = ("site-packages", "dist-packages")
CLOCK_WENT_BACK = (
    "the machine's clock of elapsed time is behind the image's, so its threads that were "
    "sleeping, or waiting with a timeout, may wake late"
)


def describe_interpreter() -> bytes:
    return os.fsencode(f"Python {sys.version} at {sys.executable}")


def names_of(module: Any) -> dict[str, Any]:
    """Without waking one that loads lazily."""
    try:
        names: dict[str, Any] = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return names


def installed_files(files: dict[str, str]) -> list[str]:
    """What tells whether an imported package has changed: its first file, and its record."""
    sites = tuple(f"{folder}/" for folder in library.folders if folder.endswith(SITES))
    tops = {
        name: path for name, path in files.items() if "." not in name and path.startswith(sites)
    }
    found = list(tops.values())
    names = {name.lower() for name in tops}
    for site in sites:
        for entry in os.listdir(site) if os.access(site, os.R_OK) else ():
            if entry.endswith(".dist-info") and entry.partition("-")[0].lower() in names:
                found.append(f"{site}{entry}/METADATA")
    return found


class Departure:
    """Made just before the image, so that a restore need not walk what it may leave untouched."""

    def __init__(self, request: Frame, settings: Frame) -> None:
        self.made_ns = monotonic_ns()
        self.has_threads = len(sys._current_frames()) > 1
        self.authority = trust.authority(first(request, b"own"))
        modules = list(sys.modules.items())
        paths = ((name, names_of(module).get("__file__")) for name, module in modules)
        files = {name: path for name, path in paths if type(path) is str}
        folders = tuple(os.fsdecode(first(request, role)) + "/" for role in moves.ROLES)
        self.modules = [
            module for name, module in modules if files.get(name, "").startswith(folders)
        ]
        notes = [(role, first(request, role)) for role in moves.ROLES]
        notes.append((b"interpreter", describe_interpreter()))
        notes.append((b"brokered", first(settings, b"brokered")))
        notes.append((b"moved", os.environb.get(moves.VARIABLE, b"")))
        facts = [(b"interpreter", describe_interpreter())]
        facts.append((b"python_threads", b"%d" % self.has_threads))
        details = [(b"need", os.fsencode(path)) for path in installed_files(files)]
        details += [(b"own", first(request, b"own")), (b"notes", pack(b"notes", notes))]
        self.details = pack(b"image", [*details, (b"facts", pack(b"", facts)[8:])])


def load(link: Link, image: int, request: Frame, settings: Frame) -> NoReturn:
    """In a fork of the supervisor, which becomes the image or ends."""
    try:
        if not _fumehood.prepare_worker():
            raise OSError("the interpreter has changed to one that can't load an image")
        notes = unpack(_fumehood.read_image_notes(image)[4:])
        if first(notes, b"interpreter") != describe_interpreter():
            was = os.fsdecode(first(notes, b"interpreter"))
            raise OSError(f"the interpreter has changed: the image is of {was}")
        if first(notes, b"brokered") != first(settings, b"brokered"):
            raise OSError("the image was made at another level of isolation")
        pairs = [(key, first(request, key)) for key in (*moves.ROLES, b"reseed")]
        pairs.append((b"validator", first(settings, b"validator")))
        for old, new in moves.since_image(notes, request):
            pairs += [(b"from", old), (b"to", new)]
        pairs.append((b"moved", moves.since_ever(notes, request)))
        pairs += [(b"env", b"%s=%s" % item) for item in os.environb.items()]
        _fumehood.load_image(image, link.fd, pack(b"load", pairs))
    except Exception as error:
        link.tell(b"refused", [(b"text", os.fsencode(str(error) or "out of memory"))])
    finally:
        os._exit(1)


def renew_environment(given: dict[bytes, bytes], answer: Frame, rules: moves.Rules) -> None:
    """What the sandbox gave becomes what this one gives. What the program set stays."""
    fresh = {name: value for name, _, value in (a.partition(b"=") for a in answer[b"env"])}
    for name in {*given, *fresh, *os.environb}:
        old = value = os.environb.get(name)
        if value == given.get(name):
            value = fresh.get(name)
        elif value is not None:
            value = b":".join(moves.follow(rules, part) for part in value.split(b":"))
        if value is None:
            os.environb.pop(name, None)
        elif value != old:
            os.environb[name] = value
    if given.get(b"TZ") != fresh.get(b"TZ"):
        sys.modules["time"].tzset()
    given.clear()
    given.update(fresh)
    if moved := first(answer, b"moved"):
        os.environb[moves.VARIABLE] = moved


def renew_paths(departure: Departure, lists: list[Any], rules: moves.Rules) -> None:
    """The dynamic loader opens files for itself, so imports can't rely on the old paths."""

    def follow(path: Any) -> Any:
        return os.fsdecode(moves.follow(rules, os.fsencode(path))) if type(path) is str else path

    for module in departure.modules:
        names_of(module)["__file__"] = follow(names_of(module).get("__file__"))
    for paths in (*lists, *(names_of(module).get("__path__") for module in departure.modules)):
        if type(paths) is list:
            paths[:] = map(follow, paths)
    for folder in [folder for folder in sys.path_importer_cache if follow(folder) != folder]:
        if sys.path_importer_cache.pop(folder) is not None:
            external = sys.modules["_frozen_importlib_external"]
            finder = external.FileFinder(follow(folder), *external._get_supported_file_loaders())
            sys.path_importer_cache[follow(folder)] = finder
    for name, key in (("tempfile", "tempdir"), ("multiprocessing.process", "ORIGINAL_DIR")):
        if hasattr(sys.modules.get(name), key):
            setattr(sys.modules[name], key, follow(getattr(sys.modules[name], key)))


def renew_randomness(reseed: bool) -> None:
    """Keys and names are never to repeat, whatever is asked of the generators."""
    if "_ssl" in sys.modules:
        sys.modules["_ssl"].RAND_add(os.urandom(48), 48)
    if "tempfile" in sys.modules:
        sys.modules["tempfile"]._name_sequence = None  # type: ignore[attr-defined]
    for name in ("random", "numpy.random") if reseed else ():
        generator = sys.modules.get(name)
        if library.holds(names_of(generator).get("__file__") or ""):  # and not a step's own file
            generator.seed()  # type: ignore[union-attr]


def settle(
    departure: Departure, answer: Frame, given: dict[bytes, bytes], module_folders: list[str]
) -> list[bytes]:
    """In the restored interpreter. Returns warnings."""
    rules = list(zip(answer.get(b"from", ()), answer.get(b"to", ())))
    renew_environment(given, answer, rules)
    if rules:
        renew_paths(departure, [sys.path, library.folders, module_folders], rules)
    trust.renew(departure.authority, first(answer, b"own"))
    renew_randomness(first(answer, b"reseed") == b"1")
    warnings = []
    if departure.has_threads and monotonic_ns() < departure.made_ns:
        warnings.append(CLOCK_WENT_BACK.encode())
    for old, new in rules if b"FUMEHOOD_TMP" not in given else ():
        if new == first(answer, b"workspace"):
            warnings.append(
                b"the workspace was %s and is %s; variables keep the old path" % (old, new)
            )
    return warnings
