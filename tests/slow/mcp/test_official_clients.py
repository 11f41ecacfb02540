import asyncio
import base64
import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from support.audit_logs import read
from support.service import Service

pytestmark = pytest.mark.timeout(120)

ROOT = Path(__file__).resolve().parents[3]
PICTURE = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(64))).decode()
DISPLAY = f"""
import base64
class Figure:
    def _repr_png_(self):
        return base64.b64decode({PICTURE!r})
Figure()
"""


@pytest.fixture(params=["stdio", "http"])
def server(request, binary, tmp_path):
    """How to reach one, and its audit log."""
    if request.param == "stdio":
        log = str(tmp_path / "audit.jsonl")
        yield {"command": str(binary), "args": ["mcp", "--audit", log], "log": log}
        return
    with Service(binary, tmp_path) as service:
        log = str(service.audit_path)
        yield {"url": service.url + "/mcp", "token": service.tokens["acme"], "log": log}


@contextlib.asynccontextmanager
async def connect(server, mode):
    headers = {"Authorization": f"Bearer {server.get('token')}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
        if "url" in server:
            way = streamable_http_client(server["url"], http_client=http)
        else:
            way = StdioServerParameters(
                command=server["command"], args=server["args"], env=dict(os.environ)
            )
        async with Client(way, mode=mode) as client:
            yield client


def last_run(log):
    """Actions, such as a session's end, have records too."""
    return [record for record in read(log) if "touched" not in record][-1]


async def use_every_tool(client, log):
    assert len((await client.list_tools()).tools) == 13
    first = await client.call_tool("run_code", {"code": "x = 6", "session": "new"})
    session = first.structured_content["session"]

    def call(tool, **arguments):
        return client.call_tool(tool, {"session": session, **arguments})

    assert (await call("run_code", code="print(x * 7)")).structured_content["stdout"] == "42\n"
    assert (await call("run_code", code="x = 0; 1 / x")).is_error
    await call("undo")
    assert (await call("run_code", code="x")).content[0].text == "6"
    assert (await call("run_code", code=DISPLAY)).content[1].data == PICTURE
    await call("write_file", path="a", content="é")
    assert (await call("read_file", path="a")).content[0].text == "é"

    slow = asyncio.create_task(call("run_code", code="import time; time.sleep(25)"))
    await asyncio.sleep(1)
    slow.cancel()
    assert not (await call("reset", close=True)).is_error
    assert last_run(log)["status"] == "cancelled"


@pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_python_client(server, mode, revision):
    async def main():
        async with connect(server, mode) as client:
            assert client.protocol_version == revision
            await use_every_tool(client, server["log"])

    asyncio.run(main())


@pytest.mark.parametrize(
    ("package", "mode", "revision"),
    [
        ("client", "auto", "2026-07-28"),
        ("client", "legacy", "2025-11-25"),
        ("sdk", "legacy", "not told"),
    ],
)
def test_typescript_client(server, package, mode, revision):
    script, packages = Path(__file__).with_name("client.mjs"), os.environ["MCP_NODE_PACKAGES"]
    command = ["node", script, packages, package, mode, json.dumps(server | {"picture": PICTURE})]
    assert subprocess.check_output(command, text=True, timeout=100) == revision + "\n"
    assert last_run(server["log"])["status"] == "cancelled"


@pytest.fixture
def on_path(binary, tmp_path):
    """An environment with `fumehood` on PATH. MCP clients pass on little but that and HOME."""
    (tmp_path / "fumehood").symlink_to(binary)
    return {
        "PATH": f"{tmp_path}:/usr/bin:/bin",
        "HOME": str(tmp_path),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    }


@pytest.mark.parametrize("example", ["mcp_openai_agents.py", "mcp_agent_framework.py"])
def test_example(on_path, tmp_path, example):
    command = [sys.executable, ROOT / "examples" / example]
    assert subprocess.check_output(command, env=on_path, text=True) == "The sum is 338350.\n"
    [record] = read(tmp_path / ".local/state/fumehood/audit.jsonl")
    assert (record["agent_id"], record["status"]) == ("analyst", "ok")


def test_the_settings_in_the_docs_start_a_server(on_path):
    blocks = re.findall(r"```json\n(.*?)```", (ROOT / "docs" / "mcp.md").read_text(), re.S)
    entries = [each["fumehood"] for block in blocks for each in json.loads(block).values()]
    local = [entry for entry in entries if "command" in entry]
    assert len(local) == 2

    async def main(entry):
        way = StdioServerParameters(command=entry["command"], args=entry["args"], env=on_path)
        async with Client(way) as client:
            return await client.call_tool("run_code", {"code": "print(1)"})

    assert [asyncio.run(main(entry)).content[0].text for entry in local] == ["1\n", "1\n"]
