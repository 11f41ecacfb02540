"""One server for each level, and each test with the synchronous and the asynchronous SDK."""

import sys
from importlib.metadata import version

import e2b_code_interpreter
import pytest

from support.e2b_clients import Bridge, fence, make_service, stays_here, variables

IS_OLD = version("e2b") == "2.31.0"


def pytest_configure(config):
    config.addinivalue_line("markers", "current: skipped with the older SDK, which lacks the call")


def pytest_runtest_setup(item):
    if IS_OLD and item.get_closest_marker("current"):
        pytest.skip("e2b 2.31.0 has no such call")


@pytest.fixture(scope="session", autouse=True)
def check_fence():
    with fence() as check:
        yield check


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="session")
def service(binary, level, project, tmp_path_factory, check_fence):
    templates = {
        "greeter": {"env": {"GREETING": "hello"}, "limits": {"memory": "300MiB"}},
        "small": {"limits": {"timeout": "1s", "disk": "4MiB", "file_size": "3MiB"}},
        "checked": {"validator": {"mode": "block"}, "allowed_commands": ["python3", "bash", "ls"]},
        "online": {"network": {"allow": ["a.invalid", "b.invalid"]}},
        "project": {"work_dir": str(project)},
        "hiding": {
            "work_dir": str(project),
            "work_dir_mode": "review",
            "filesystem": {"hide": ["*.key"]},
        },
        "science": {"python": sys.executable},
    }
    tenants = {"acme": {"templates": templates}, "other": {"max_sessions": 1}}
    config = {"isolation": level, "tenants": tenants}
    with make_service(binary, tmp_path_factory.mktemp("service"), config) as started:
        yield started


@pytest.fixture
def point_at(monkeypatch, check_fence):
    def point(service):
        assert stays_here(variables(service))
        for name, value in variables(service).items():
            monkeypatch.setenv(name, value)

    yield point
    check_fence()


@pytest.fixture(scope="session")
def bridge():
    return Bridge()


@pytest.fixture(params=["sync", "async"])
def is_async(request):
    return request.param == "async"


def kill_all(service):
    for tenant, key in service.tokens.items():
        ask = {"tenant": tenant, "headers": {"X-API-Key": key}}
        for each in service.request("GET /v2/sandboxes", **ask).json:
            service.request(f"DELETE /sandboxes/{each['sandboxID']}", **ask)


@pytest.fixture
def sync_sdk(service, point_at):
    point_at(service)
    yield e2b_code_interpreter.Sandbox
    kill_all(service)


@pytest.fixture
def sdk(sync_sdk, is_async, bridge):
    """The class Sandbox, or AsyncSandbox behind a bridge."""
    return bridge.wrap(e2b_code_interpreter.AsyncSandbox) if is_async else sync_sdk


@pytest.fixture
def box(sdk):
    return sdk.create()


@pytest.fixture
def sync_box(sync_sdk):
    """For what does not depend on the kind of client."""
    return sync_sdk.create()
