"""Gives each interpreter that a run starts the sandbox's packages folder.

To pip the folder is made to look like a virtual environment that sees the real one's packages. It
then installs there, leaves the real one alone on an upgrade, and takes no notice of a
distribution's EXTERNALLY-MANAGED mark. Runs on Python 3.8 and later.
"""

from __future__ import annotations

import os
import site
import sys


def add_site_dir(folder: str) -> None:
    """Put the folder, and what its .pth files name, ahead of the other installed packages."""
    before = [path for path in sys.path if path != folder]
    sys.path[:] = before
    # It may not exist yet. A finder notices when pip makes it; a cached None would not.
    external = sys.modules["_frozen_importlib_external"]
    loaders = external._get_supported_file_loaders()
    sys.path_importer_cache[folder] = external.FileFinder(folder, *loaders)
    site.addsitedir(folder)
    added = [path for path in sys.path if path not in before]
    rest = [path for path in sys.path if path in before]
    sites = {*site.getsitepackages(), site.USER_SITE}
    first = next((i for i, path in enumerate(rest) if path in sites), len(rest))
    sys.path[:] = rest[:first] + added + rest[first:]


def hide_from_git(packages: str) -> None:
    """In a work directory, the folder above is ours too."""
    ours = os.path.dirname(packages)
    if os.path.basename(ours) != ".fumehood":
        return
    try:
        with open(os.path.join(ours, ".gitignore"), "x") as patterns:
            patterns.write("*\n")
    except OSError:
        pass  # it is there, or the run can't have put anything there either


def steer_uv(folder: str) -> None:
    """Keeps our uv ahead of one that pip has installed."""
    import shutil

    front, ours = os.path.join(folder, "front"), os.path.join(os.path.dirname(__file__), "uv")
    shutil.rmtree(front, ignore_errors=True)
    if os.path.exists(os.path.join(folder, "bin", "uv")) and os.path.exists(ours):
        os.makedirs(front, exist_ok=True)
        shutil.copy(ours, front)


def pose_as_environment(folder: str) -> None:
    import atexit
    import sysconfig

    # Build backends ask where Python's headers are, so only pip's own process is misled.
    sysconfig.get_config_vars().update(base=folder, platbase=folder, platlibdir="lib")
    sys.prefix = sys.exec_prefix = folder
    # Downloads, unpacked wheels and builds count as limits.packages, not as limits.disk.
    scratch = os.path.join(folder, "tmp")
    try:
        os.makedirs(scratch, exist_ok=True)
        os.makedirs(os.environ["FUMEHOOD_PACKAGES_SITE"], exist_ok=True)
        with open(os.path.join(folder, "pyvenv.cfg"), "w") as settings:
            settings.write("include-system-site-packages = true\n")
    except OSError:
        return  # `pip list` works all the same, and `pip install` will say what is wrong
    os.environ["TMPDIR"] = scratch
    hide_from_git(folder)
    atexit.register(steer_uv, folder)
    # There is no user site here, and this is where an agent that asks for one wants it to go.
    sys.argv[:] = [word for word in sys.argv if word != "--user"]


class PipWatcher:
    """An import hook, since pip starts in many ways: a script, -m pip, or an import."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name == "pip":
            return find_bundled_pip()
        if name == "pip._internal.cli.main" and sys.prefix != self.folder:
            pose_as_environment(self.folder)
        return None


def find_bundled_pip() -> object:
    """An environment that uv made has no pip, but its standard library carries a wheel."""
    from glob import escape, glob
    from importlib.machinery import PathFinder

    bundled = os.path.join(escape(os.path.dirname(os.__file__)), "ensurepip", "_bundled")
    wheels = glob(f"{bundled}/pip-*.whl") + glob("/usr/share/python-wheels/pip-*.whl")
    return None if PathFinder.find_spec("pip") else PathFinder.find_spec("pip", wheels)


def run_hidden_sitecustomize() -> None:
    """The environment may have a module of this name too."""
    ours = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # type: ignore[import-not-found,unused-ignore]  # noqa: F401
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def main() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [path for path in sys.path if path != here]
    # An environment that the run made for itself is left as it is.
    if os.environ.get("FUMEHOOD_PACKAGES_FOR") == sys.prefix:
        add_site_dir(os.environ["FUMEHOOD_PACKAGES_SITE"])
        watcher = PipWatcher(os.environ["FUMEHOOD_PACKAGES"])
        sys.meta_path.insert(0, watcher)  # type: ignore[arg-type]
    run_hidden_sitecustomize()


main()
