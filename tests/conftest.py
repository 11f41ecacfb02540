"""Fixtures for all tests: the binary, the isolation levels, executors, and warm and cold runs."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parent
LEVELS = os.environ.get("FUMEHOOD_TEST_LEVELS", "namespaces landlock").replace(",", " ").split()
WARM_UP_TIMEOUT_S = 60


def prepare_environment():
    """Done on import, since the client's engine inherits the environment once, when it starts."""
    binary = os.environ.get("FUMEHOOD_BINARY", ROOT / "build" / "fumehood")
    os.environ["FUMEHOOD_BINARY"] = os.path.abspath(binary)
    state = tempfile.mkdtemp(prefix="fumehood-test-state-")
    os.environ["XDG_STATE_HOME"] = state
    owner = os.getpid()
    atexit.register(lambda: os.getpid() == owner and shutil.rmtree(state, ignore_errors=True))
    # What the engine remembers of interpreters and fonts is slow to learn, so test runs share it.
    cache = Path(os.environ["FUMEHOOD_BINARY"]).parent / f"test-cache-{os.getuid()}"
    if not os.access(cache.parent, os.W_OK):
        cache = Path(state, "cache")
    cache.mkdir(mode=0o700, exist_ok=True)
    os.environ["XDG_CACHE_HOME"] = str(cache)
    sys.path[:0] = [str(ROOT / "python"), str(TESTS)]
    paths = [str(ROOT / "python"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


prepare_environment()

import fumehood  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "needs_level(name): skipped where that level is not tested")
    config.addinivalue_line(
        "markers", "lengthy: left out of `make test`; suites/lengthy.sh runs it"
    )


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs_level"):
        if mark.args[0] not in LEVELS:
            pytest.skip(f"this host has no {mark.args[0]} level")


@pytest.fixture(scope="session")
def binary():
    path = Path(os.environ["FUMEHOOD_BINARY"])
    assert path.is_file(), f"{path} is not built"
    return path


@pytest.fixture(scope="session")
def cli(binary):
    """cli(*args, input=, env=, ...) -> CompletedProcess.

    `env` is added to ours, where None removes a variable. Output is text, unless `input` is bytes
    or text=False is given.
    """

    def run(*args, input=None, env=None, **options):
        merged = {**os.environ, **(env or {})}
        if options.setdefault("text", not isinstance(input, bytes)):
            options.update(encoding="utf-8", errors="replace")
        if input is None:
            options.setdefault("stdin", subprocess.DEVNULL)
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120}
        return subprocess.run(
            [binary, *map(str, args)],
            input=input,
            env={name: str(value) for name, value in merged.items() if value is not None},
            check=options.pop("check", False),
            **(defaults | options),
        )

    return run


@pytest.fixture(scope="session", params=LEVELS)
def level(request):
    return request.param


@pytest.fixture
def make_executor(level):
    """make_executor(**arguments of Executor), at this test's level. It is closed afterwards."""
    made = []

    def make(policy=None, **arguments):
        made.append(fumehood.Executor(policy={"isolation": level, **(policy or {})}, **arguments))
        return made[-1]

    yield make
    for executor in made:
        executor.close()


def warm_up(executor):
    """The first runs under a policy are cold, until its template is ready."""
    deadline = time.monotonic() + WARM_UP_TIMEOUT_S
    while not (result := executor.run("pass")).isolation.warm:
        assert result.ok, result
        assert time.monotonic() < deadline, "no template became ready"
        time.sleep(0.02)


def make_runner(make_executor, *, warm):
    """run(code, executor=None, **options) -> Result, for Python code.

    `profile`, `policy`, `work_dir` and `python` make the executor; other options go to its run().
    """

    def run(code, executor=None, **options):
        names = {"profile", "policy", "work_dir", "python"} & options.keys()
        arguments = {name: options.pop(name) for name in names}
        executor = executor or make_executor(**arguments)
        if warm:
            warm_up(executor)
        else:  # a variable that matters at start-up needs an interpreter of its own
            options["env"] = {"PYTHONDONTWRITEBYTECODE": "1", **(options.get("env") or {})}
        result = executor.run(code, **options)
        assert result.isolation.warm == warm, result
        return result

    run.warm = warm
    return run


@pytest.fixture
def run_warm(make_executor):
    return make_runner(make_executor, warm=True)


@pytest.fixture
def run_cold(make_executor):
    return make_runner(make_executor, warm=False)


@pytest.fixture(params=["warm", "cold"])
def run_either(request, make_executor):
    return make_runner(make_executor, warm=request.param == "warm")
