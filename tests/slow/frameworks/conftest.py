import re
import sys
from pathlib import Path

import pytest

from support.service import serve_tenant
from support.tls import behind_tls

PAGE = Path(__file__).resolve().parents[3] / "docs" / "frameworks.md"


def stay_on_loopback(event, arguments):
    """No framework may call home from a test."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        raise PermissionError(f"a test tried to reach {host!r}")


sys.addaudithook(stay_on_loopback)


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    (here := tmp_path / "current").mkdir()
    monkeypatch.chdir(here)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def snippet(tmp_path):
    """snippet(heading, model) runs the code under a heading of the docs, and gives `answer`."""

    def run(heading, model=None):
        pattern = rf"^## {re.escape(heading)}\n\n```python\n(.*?)^```$"
        (code,) = re.findall(pattern, PAGE.read_text(), re.DOTALL | re.MULTILINE)
        (file := tmp_path / "snippet.py").write_text(code)
        names = {"__name__": "snippet", "model": model}
        exec(compile(code, file, "exec"), names)
        return names["answer"]

    return run


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Its runs have the packages that a local run has."""
    store = tmp_path_factory.mktemp("snapshots")
    with serve_tenant({"python": sys.executable, "snapshots.dir": str(store)}) as running:
        yield running


@pytest.fixture(scope="session")
def secure(server, tmp_path_factory):
    with behind_tls(server, tmp_path_factory.mktemp("tls")) as options:
        yield options


@pytest.fixture(params=["namespaces", "landlock", "remote"])
def where(request):
    """An adapter's arguments for each place that it can run in. The server needs `ssl_context`."""
    if request.param == "remote":
        return request.getfixturevalue("secure")
    return {"policy": {"isolation": request.param}}


@pytest.fixture
def secret(tmp_path):
    (path := tmp_path / "secret").write_text("canary")
    assert path.read_text() == "canary"
    return path
