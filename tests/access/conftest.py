import pytest

from support.service import serve_tenant


@pytest.fixture(scope="package")
def server(level):
    with serve_tenant({"isolation": level}) as service:
        yield service


@pytest.fixture(params=["local", "server"])
def is_remote(request):
    return request.param == "server"


@pytest.fixture
def where(is_remote, server, level, monkeypatch):
    """The flags that send a command to an engine of its own, or to a server."""
    monkeypatch.setenv("FUMEHOOD_TOKEN", server.tokens["acme"])
    return ["--server", server.address] if is_remote else ["--set", f"isolation={level}"]
