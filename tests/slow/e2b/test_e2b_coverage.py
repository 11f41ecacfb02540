import inspect
import re
from pathlib import Path

import e2b
import pytest

from support.e2b_clients import is_elsewhere, stays_here

SOURCE = "".join(path.read_text() for path in Path(__file__).parent.glob("test_e2b_*.py"))


def untested(thing, owner):
    kind = type(getattr(thing, "inner", thing))
    methods = [
        name for name in dir(kind) if name[0] != "_" and inspect.isroutine(getattr(kind, name))
    ]
    assert len(methods) >= 5
    return [name for name in methods if not re.search(rf"{owner}\.{name}\b", SOURCE)]


def test_every_public_method_has_a_test(box):
    assert untested(box, r"\b(sdk|box|sync_box)") == []
    assert untested(box.commands, r"(\.commands|\bcalls)") == []
    assert untested(box.pty, r"(\.pty|\bcalls)") == []
    assert untested(box.files, r"\.files") == []


def test_the_sdk_is_pointed_at_our_server_alone(sync_box, service):
    config = e2b.ConnectionConfig()
    assert {config.api_url, sync_box.envd_api_url, sync_box._jupyter_url} == {service.url}
    assert sync_box.get_host(1).endswith(".invalid")


@pytest.mark.parametrize("missing", ["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_DOMAIN"])
def test_the_fence_judges_without_connecting(missing):
    whole = {
        "E2B_API_URL": "http://127.0.0.1:1",
        "E2B_SANDBOX_URL": "http://127.0.0.1:1",
        "E2B_DOMAIN": "a.invalid",
    }
    assert stays_here(whole)
    assert not stays_here({**whole, missing: ""})
    assert is_elsewhere("socket.getaddrinfo", ("a.invalid", 443))
    assert not is_elsewhere("socket.connect", (None, ("127.0.0.1", 1)))
