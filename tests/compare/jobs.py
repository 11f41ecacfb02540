"""The suites: each module of CPython's, and popular packages from their source distributions."""

import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

SYSTEM_PYTHON = Path("/usr/bin/python3.11")
REPORT = '"$HOME/report.xml"'


@dataclass(frozen=True)
class Job:
    python: Path
    script: str  # for sh, in an empty folder; it leaves JUnit's XML at REPORT
    source: Path | None = None


@dataclass(frozen=True)
class Package:
    version: str
    needs: str = ""
    tests: str = "tests"  # pytest's arguments


PACKAGES = {
    "click": Package("8.1.8"),
    "filelock": Package("3.16.1", "pytest-asyncio pytest-mock pytest-timeout virtualenv"),
    "flask": Package("3.1.0", "asgiref python-dotenv"),
    "jinja2": Package("3.1.5", "trio"),
    "joblib": Package("1.4.2", "numpy<2", "joblib/test/test_mem*.py"),
    "pexpect": Package(
        "4.9.0", tests="tests/test_expect.py tests/test_run.py tests/test_isalive.py"
    ),
    "psutil": Package("6.1.1", tests="--pyargs psutil.tests.test_process psutil.tests.test_posix"),
    # One test needs gigabytes, and the other races with its own subscription.
    "pyzmq": Package(
        "27.0.0", "pytest-asyncio tornado", "tests -k 'not large_send and not blank_root_topic'"
    ),
    "watchdog": Package("6.0.0", "flaky pytest-timeout pytest-cov PyYAML"),
    "waitress": Package("3.0.2", "pytest-cov"),
}


def cpython_modules() -> list[str]:
    listing = [SYSTEM_PYTHON, "-m", "test", "--list-tests"]
    return subprocess.run(listing, check=True, capture_output=True, text=True).stdout.split()


def install(name: str, package: Package, cache: Path, folder: Path) -> None:
    """Fetches the source for its tests, and installs the same version for them to import."""
    wanted, python = f"{name}=={package.version}", folder / "venv/bin/python"
    uv = cache / "uv/bin/uv"
    shutil.rmtree(folder, ignore_errors=True)
    commands: list[list[str | Path]] = [
        [uv, "venv", "-q", "--seed", "--python", SYSTEM_PYTHON, folder / "venv"],
        [uv, "pip", "install", "-q", "--compile-bytecode", "--python", python, wanted, "pytest<9"]
        + [*package.needs.split()],
        [python, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", name, "-d", folder]
        + [wanted],
    ]
    for command in commands:
        subprocess.run(command, check=True)
    (archive,) = folder.glob("*.tar.gz")
    (folder / "source").mkdir()
    unpack = ["tar", "-xf", str(archive), "--strip-components=1", "--no-same-owner"]
    subprocess.run(unpack, cwd=folder / "source", check=True)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)


def prepare(name: str, cache: Path) -> Job:
    if name not in PACKAGES:
        # With no -u, the tests that need a network, a display or much memory are skipped.
        return Job(SYSTEM_PYTHON, f"{SYSTEM_PYTHON} -m test -W --junit-xml {REPORT} {name}")
    package, folder = PACKAGES[name], cache / "compare-packages" / name
    stamp, wanted = folder / "wanted", f"{package.version} {package.needs}"
    if not stamp.exists() or stamp.read_text() != wanted:
        install(name, package, cache, folder)
        stamp.write_text(wanted)
    source, programs = (shlex.quote(str(folder / part)) for part in ("source", "venv/bin"))
    script = (
        f"cp -R {source}/. . && PATH=$PATH:{programs} {programs}/pytest -q --tb=short "
        f"--continue-on-collection-errors --junit-xml {REPORT} {package.tests}"
    )
    return Job(folder / "venv/bin/python", script, folder / "source")
